package fsm

import (
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/quorate/quorate/internal/pack"
	"github.com/quorate/quorate/quota"
)

const (
	// maxActions bounds the audit log, which is also the memory of orders' ids.
	maxActions = 1000
	// MaxNoteBytes bounds an order's By, Why and Note.
	MaxNoteBytes = 512
)

// Order is an operator's command. Exactly one of the fields after Why is set.
type Order struct {
	// ID makes it safe to send twice.
	ID  string `codec:"1" msgpack:"id"`
	By  string `codec:"2" msgpack:"by"`
	Why string `codec:"3" msgpack:"why,omitempty"`

	Pause     *quota.Pause      `codec:"4" msgpack:"pause,omitempty"`
	Resume    *quota.Scope      `codec:"5" msgpack:"resume,omitempty"`
	Adjust    *quota.Adjustment `codec:"6" msgpack:"adjust,omitempty"`
	AddKey    *Key              `codec:"7" msgpack:"add_key,omitempty"`
	RevokeKey string            `codec:"8" msgpack:"revoke_key,omitempty"`
	// Version raises the ledger's, by giving the order's entry that format.
	Version int `codec:"9" msgpack:"version,omitempty"`
	// Note only records what was done outside the machine, such as a change of members.
	Note string `codec:"10" msgpack:"note,omitempty"`
}

// Action is an order or a change of policy that took effect.
type Action struct {
	ID     string        `codec:"1" msgpack:"id"`
	Digest uint64        `codec:"2,fixed" msgpack:"digest,omitempty"` // of its order
	Index  uint64        `codec:"3" msgpack:"index"`
	At     quota.Instant `codec:"4" msgpack:"at"`
	By     string        `codec:"5" msgpack:"by"`
	// What is a sentence without its subject, such as: paused agent "a".
	What string `codec:"6" msgpack:"what"`
	Why  string `codec:"7" msgpack:"why,omitempty"`
}

// Actions returns the audit log, oldest first. The slice never changes.
func (s *State) Actions() []Action { return s.actions }

func (s *State) record(action Action) *Action {
	action.Index, action.At = s.Ledger.Index(), s.Ledger.Now()
	s.actions = appendKeeping(maxActions, s.actions, action)
	return &action
}

func (s *State) obey(o *Order) (*Action, *quota.Refusal) {
	if i := slices.IndexFunc(s.actions, func(a Action) bool { return a.ID == o.ID }); i >= 0 {
		if s.actions[i].Digest != o.digest() {
			return nil, &quota.Refusal{Code: quota.IDConflict, ID: o.ID, Detail: fmt.Sprintf("the id %q belongs to another action; use a new one", o.ID)}
		}
		return new(s.actions[i]), nil
	}
	what, refusal := s.carryOut(o)
	if refusal != nil {
		return nil, refusal
	}
	return s.record(Action{ID: o.ID, Digest: o.digest(), By: o.By, What: what, Why: o.Why}), nil
}

// digest tells a repeat from another order under the same id.
func (o Order) digest() uint64 {
	o.By = ""
	return xxhash.Sum64(pack.Append(nil, &o))
}

func (s *State) carryOut(o *Order) (what string, refusal *quota.Refusal) {
	switch {
	case o.Pause != nil:
		pause := *o.Pause
		pause.By, pause.Why = o.By, o.Why
		if what = "paused " + pause.Scope.String(); pause.For > 0 {
			what += " for " + pause.For.Duration().String()
		}
		return what, s.Ledger.Pause(pause)
	case o.Resume != nil:
		lifted, refusal := s.Ledger.Resume(*o.Resume)
		what = "resumed " + o.Resume.String()
		for _, cause := range lifted {
			what += ", lifted " + string(cause)
		}
		return what, refusal
	case o.Adjust != nil:
		what, refusal = s.Ledger.Adjust(*o.Adjust)
		return "adjusted " + what, refusal
	case o.AddKey != nil:
		return "created " + o.AddKey.String(), s.addKey(*o.AddKey, o.By)
	case o.RevokeKey != "":
		key, refusal := s.revokeKey(o.RevokeKey)
		return "revoked " + key.String(), refusal
	case o.Version > 0:
		return fmt.Sprintf("raised the ledger's version to %d", s.Ledger.Version()), nil
	default:
		return o.Note, nil
	}
}
