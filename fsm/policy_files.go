package fsm

import (
	"bytes"
	"slices"
)

// maxPolicyFiles bounds the nodes whose policy files are remembered. The one that started longest ago makes way.
const maxPolicyFiles = 64

// PolicyFile says which policy file a node last started with, so that it can tell at its next start
// whether the file has changed, and whether the policy has.
type PolicyFile struct {
	Node string `codec:"1"`
	// Hash is the SHA-256 of the file's text.
	Hash []byte `codec:"2"`
	// InForce is the last version of the policy that said what the file does, or 0 if none has.
	InForce uint64 `codec:"3"`
}

// Equal reports whether two records say the same.
func (f PolicyFile) Equal(other PolicyFile) bool {
	return f.Node == other.Node && bytes.Equal(f.Hash, other.Hash) && f.InForce == other.InForce
}

// PolicyFiles returns the record of each node that has one. It must not be changed.
func (s *State) PolicyFiles() []PolicyFile { return s.policies.Files }

// noteFile keeps the record that came with an accepted change, if any did.
func (p *policies) noteFile(c *PolicyChange) {
	if c.File == nil {
		return
	}
	file := *c.File
	if c.Source == p.Source {
		file.InForce = p.current().Version
	}
	others := slices.DeleteFunc(slices.Clone(p.Files), func(f PolicyFile) bool { return f.Node == file.Node })
	p.Files = appendKeeping(maxPolicyFiles, others, file)
}
