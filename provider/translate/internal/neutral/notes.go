package neutral

import (
	"fmt"
	"slices"
)

// Unsupported says that a request uses something that cannot be carried to a target.
type Unsupported struct {
	// Feature is a short, fixed phrase, such as "server tools". It holds none of the request's text.
	Feature string
}

func (u *Unsupported) Error() string { return u.Feature + " cannot be translated" }

// The features that several APIs name.
const (
	ServerTools  = "server tools"
	StoredFiles  = "stored files"
	Audio        = "audio"
	Logprobs     = "log probabilities"
	MediaByURL   = "images or documents by URL"
	MediaType    = "this type of image or document"
	OtherContent = "this type of content"
	OtherChoice  = "this type of tool choice"
)

// Notes collects the hints that a translation leaves out, and the first reason why it fails. Work goes on after a
// failure, and its result is thrown away, so that no step needs to check for one.
type Notes struct {
	Hints []string
	Err   error
}

// Omit records that a hint is left out. name must be a fixed word.
func (n *Notes) Omit(name string) {
	if !slices.Contains(n.Hints, name) {
		n.Hints = append(n.Hints, name)
	}
}

// OmitIf is Omit for a hint that the request may not have.
func (n *Notes) OmitIf(isPresent bool, name string) {
	if isPresent {
		n.Omit(name)
	}
}

// Refuse records that a feature cannot be carried.
func (n *Notes) Refuse(feature string) {
	if n.Err == nil {
		n.Err = &Unsupported{Feature: feature}
	}
}

// RefuseIf is Refuse for a feature that the request may not use.
func (n *Notes) RefuseIf(isUsed bool, feature string) {
	if isUsed {
		n.Refuse(feature)
	}
}

// Malformed records that the request is not valid in its own API.
func (n *Notes) Malformed(format string, args ...any) {
	if n.Err == nil {
		n.Err = fmt.Errorf(format, args...)
	}
}
