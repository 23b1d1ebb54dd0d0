package service

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/internal/pack"
	"github.com/quorate/quorate/internal/policy"
	"github.com/quorate/quorate/quota"
)

// maxChangeBytes bounds a policy with its presets filled in, so that it fits one peer message.
const maxChangeBytes = 7 << 20

// Policy returns the policy in force.
func (s *Service) Policy(ctx context.Context) (revision fsm.Revision, err error) {
	err = s.read(ctx, func(state *fsm.State) { revision = state.Revision() })
	return revision, err
}

// PolicyEdit says how to put a policy in force.
type PolicyEdit struct {
	// Base, if set, is the version that it must replace.
	Base *uint64
	Why  string
}

// SetPolicy puts a policy in force, at one log index.
func (s *Service) SetPolicy(ctx context.Context, file *policy.File, edit PolicyEdit) (fsm.Revision, error) {
	change, err := newChange(file)
	if err := cmp.Or(err, CheckText("why", edit.Why, fsm.MaxNoteBytes)); err != nil {
		return fsm.Revision{}, err
	}
	change.Base, change.By, change.Why = edit.Base, CallerOf(ctx).String(), edit.Why
	outcome, err := s.commit(ctx, fsm.Command{Policy: change}, waiting{})
	if err := cmp.Or(ctx.Err(), err); err != nil {
		return fsm.Revision{}, err
	}
	e := outcome.Edition
	s.logAction(fsm.Action{Index: e.Index, By: change.By, Detail: &fsm.Detail{AppliedPolicy: e.Version}, Why: edit.Why})
	return e.Of(file.Source, file.Policy), nil
}

// PolicyVersions returns those that are remembered, oldest first. To roll back, set one's Source again.
func (s *Service) PolicyVersions(ctx context.Context) (versions []fsm.Past, err error) {
	err = s.read(ctx, func(state *fsm.State) { versions = state.Versions() })
	return versions, err
}

func newChange(file *policy.File) (*fsm.PolicyChange, error) {
	change := &fsm.PolicyChange{ID: rand.Text(), Source: file.Source, Policy: file.Policy, ResolvedFor: quota.NewestVersion}
	if size := len(pack.Append(nil, change)); size > maxChangeBytes {
		return nil, &quota.Refusal{Code: quota.Invalid, Detail: fmt.Sprintf(
			"the policy takes %d bytes with its defaults filled in, and the limit is %d; use patterns for agents", size, maxChangeBytes)}
	}
	return change, nil
}

// seed gives a new cluster its first policy. In one that has a policy it only compares the two:
// a node that restarts with an old file must not undo an operator's change.
func (s *Service) seed(file *policy.File) {
	change, err := newChange(file)
	if err != nil {
		s.log.Error("the policy file cannot seed the cluster", "file", file.Name, "error", err)
		return
	}
	change.Seed = true

	var stored fsm.Revision
	reached := s.persist(func(ctx context.Context) error {
		if err := s.node.CatchUp(ctx); err != nil {
			return err
		}
		if s.readOwnCopy(func(*fsm.State) {}) != nil {
			if _, err := s.commit(ctx, fsm.Command{Policy: change}, waiting{}); err != nil {
				return err
			}
		}
		stored, err = s.Policy(ctx)
		return err
	})
	switch {
	case !reached:
	case meansTheSame(stored, file):
		s.log.Info("policy in force", "version", stored.Version, "file", file.Name)
	default:
		s.log.Warn("THE POLICY FILE IS NOT IN FORCE: it differs from the policy that the cluster has stored",
			"file", file.Name, "stored_version", stored.Version,
			"to_see_the_stored_one", "quorate policy show", "to_apply_the_file", "quorate policy apply "+file.Name)
	}
}

// meansTheSame reports whether a file says what the stored one does. The stored file is read afresh,
// since the policy in force lacks this release's defaults until the ledger's version has risen.
func meansTheSame(stored fsm.Revision, file *policy.File) bool {
	if stored.Source == file.Source {
		return true
	}
	if reread, err := policy.ParseStored("policy", []byte(stored.Source)); err == nil {
		stored.Policy = reread.Policy
	}
	return stored.Enforces(file.Policy)
}
