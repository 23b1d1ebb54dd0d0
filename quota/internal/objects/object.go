// Package objects remembers who owns each thing that a provider stores, and on which account it is. Any key of a
// provider's account can read all of that account's objects, so only this table keeps agents apart.
//
// The caller must ask HasRoom before a provider makes an object, Put it afterwards, and call Expire for each log entry.
package objects

import (
	"errors"
	"fmt"
	"strings"

	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/quota/internal/base"
)

// These bound the texts of an Object.
const (
	MaxIDBytes   = 256
	MaxNoteBytes = 2048
)

// Kind says what an object is.
type Kind string

// The kinds.
const (
	File         Kind = "file"
	Upload       Kind = "upload"
	Batch        Kind = "batch"
	Conversation Kind = "conversation"
	Response     Kind = "response"
)

// Owner is an agent, with the labels that its key binds. Owners are the same only if they are equal.
type Owner struct {
	Agent  string      `codec:"1"`
	Labels base.Labels `codec:"2"`
}

// Account is a hash that stands for an account at a provider.
type Account string

// Object is something that a provider stores for an agent.
type Object struct {
	// ID is the provider's.
	ID      string  `codec:"1"`
	Kind    Kind    `codec:"2"`
	Owner   Owner   `codec:"3"`
	Account Account `codec:"4"`
	// Format is that of the API which made the object. A list has the objects of one format.
	Format string `codec:"5"`
	// Key is the id of the agent's key against whose share of the table the object counts, or is empty.
	Key string `codec:"6"`
	// ExpiresAt is when the provider drops the object, and so the table too. With 0 it stays until it is deleted.
	ExpiresAt base.Instant `codec:"7"`
	// Summary is set for a file of requests.
	Summary *FileSummary `codec:"8"`
	// Note is whatever else the gateway must remember, in up to MaxNoteBytes. The ledger never reads it.
	Note string `codec:"9"`

	// The table sets the remaining fields. Serial orders the objects by when they were first recorded.
	CreatedAt base.Instant `codec:"10"`
	Serial    uint64       `codec:"11"`
}

// FileSummary describes a file of requests, so that a later batch can hold its ceiling.
type FileSummary struct {
	// Route is the name that the requests asked for, and Model is the one that the provider's copy of the file has.
	Route    string           `codec:"1"`
	Model    string           `codec:"2"`
	Endpoint string           `codec:"3"`
	Workload billing.Workload `codec:"4"`
}

// Check reports what is out of range in an object.
func (o *Object) Check() error {
	switch o.Kind {
	case File, Upload, Batch, Conversation, Response:
	default:
		return fmt.Errorf("there is no kind of object %.32q", o.Kind)
	}
	s := o.Summary
	switch {
	case o.ID == "" || len(o.ID) > MaxIDBytes || !base.IsPrintable(o.ID):
		return fmt.Errorf("an object's id must be 1 to %d bytes of printable text", MaxIDBytes)
	case o.Owner.Agent == "" || o.Account == "" || !areNames(o.Owner.Agent, string(o.Account), o.Format, o.Key):
		return errors.New("an object needs an owner and an account, with names that are in range")
	case len(o.Note) > MaxNoteBytes || !base.Within(base.EndOfTime, o.ExpiresAt, o.CreatedAt):
		return errors.New("an object's note or expiry is out of range")
	case s != nil && (!areNames(s.Route, s.Model, s.Endpoint) || !s.Workload.Valid()):
		return errors.New("a file's summary is out of range")
	default:
		return o.Owner.Labels.Check(base.MaxLabels)
	}
}

func areNames(names ...string) bool {
	for _, name := range names {
		if len(name) > base.MaxNameBytes || strings.ContainsRune(name, 0) {
			return false
		}
	}
	return true
}

// Query asks for one page of an owner's objects of one kind and format.
type Query struct {
	Owner  Owner
	Kind   Kind
	Format string
	// After is the id of the object that the page follows, or is empty for the first page.
	After string
	// OldestFirst reverses the usual order.
	OldestFirst bool
	// Limit is the most objects that the page may have. It is taken to be at least 1, and at most MaxPage.
	Limit int
}
