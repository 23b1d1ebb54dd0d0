package fsm

import (
	"bytes"
	"slices"

	"github.com/quorate/quorate/internal/pack"
	"github.com/quorate/quorate/quota"
)

// maxHistory bounds the policy changes that are remembered.
const maxHistory = 100

// PolicyChange asks for a new policy.
type PolicyChange struct {
	// ID makes the change safe to send twice: a repeat cannot undo a change that came between.
	ID string `msgpack:"id"`
	// Seed has it take effect only in a cluster that has no policy yet.
	Seed   bool         `msgpack:"seed,omitempty"`
	Source string       `msgpack:"source"`
	Policy quota.Policy `msgpack:"policy"`
}

// Edition says when a policy took effect. Versions count from 1.
type Edition struct {
	Version uint64        `msgpack:"version"`
	Index   uint64        `msgpack:"index"`
	At      quota.Instant `msgpack:"at"`
}

// Revision is a policy that took effect, with the file that it was read from.
type Revision struct {
	Version, Index uint64
	At             quota.Instant
	Source         string
	Policy         quota.Policy
}

// policies is what the machine knows of the policy beyond what the ledger does.
type policies struct {
	Source  string   `msgpack:"source"`
	History []change `msgpack:"history,omitempty"` // oldest first; replaced, never changed in place
}

type change struct {
	ID      string  `msgpack:"id"`
	Edition Edition `msgpack:"edition"`
}

// HasPolicy reports whether a policy has ever taken effect.
func (s *State) HasPolicy() bool { return len(s.policies.History) > 0 }

// Revision returns the policy in force. Its Version is 0 if there is none.
func (s *State) Revision() Revision {
	return s.policies.current().Of(s.policies.Source, s.Ledger.Policy())
}

// Of joins an edition with its policy.
func (e Edition) Of(source string, policy quota.Policy) Revision {
	return Revision{Version: e.Version, Index: e.Index, At: e.At, Source: source, Policy: policy}
}

// Enforces reports whether r resolves to the same policy, however each was spelled.
func (r Revision) Enforces(policy quota.Policy) bool {
	return bytes.Equal(pack.Append(nil, &r.Policy), pack.Append(nil, &policy))
}

func (p *policies) current() Edition {
	if len(p.History) == 0 {
		return Edition{}
	}
	return p.History[len(p.History)-1].Edition
}

func (s *State) changePolicy(c *PolicyChange, calendars []quota.Calendar) (*Edition, *quota.Refusal) {
	history, current := s.policies.History, s.policies.current()
	if i := slices.IndexFunc(history, func(past change) bool { return past.ID == c.ID }); i >= 0 {
		return new(history[i].Edition), nil
	}
	if c.Seed && s.HasPolicy() {
		return &current, nil
	}

	// Applying the same file again makes no new version, but its id is remembered like any other.
	if !s.HasPolicy() || c.Source != s.policies.Source || !s.Revision().Enforces(c.Policy) {
		if err := s.Ledger.SetPolicy(c.Policy, calendars); err != nil {
			return nil, &quota.Refusal{Code: quota.Invalid, Detail: "the policy cannot be applied: " + err.Error()}
		}
		current = Edition{Version: current.Version + 1, Index: s.Ledger.Index(), At: s.Ledger.Now()}
	}
	s.policies = policies{Source: c.Source, History: appendKeeping(maxHistory, history, change{ID: c.ID, Edition: current})}
	return &current, nil
}
