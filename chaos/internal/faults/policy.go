package faults

import (
	"context"
	"fmt"

	"github.com/quorate/quorate/chaos/internal/nodes"
)

// leastEdits is enough for one of them to rename or drop the budget, nearly always.
const leastEdits = 6

// PolicyEditor is the workload's client that changes the policy.
type PolicyEditor interface {
	// SetEditing turns on or off the renaming, moving, dropping and rolling back of a budget.
	SetEditing(on bool)
	// PolicyEdits counts such edits that have taken effect.
	PolicyEdits() int
}

func policyEdits(s *scene) (string, error) {
	before := s.Editor.PolicyEdits()
	s.Editor.SetEditing(true)
	defer s.Editor.SetEditing(false)
	s.wait(s.hold)
	err := nodes.Await(s.ctx, func(context.Context) error {
		if made := s.Editor.PolicyEdits() - before; made < leastEdits {
			return fmt.Errorf("only %d edits of the policy took effect", made)
		}
		return nil
	})
	return fmt.Sprintf("%d edits and rollbacks of a budget", s.Editor.PolicyEdits()-before), err
}
