package node

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/quota"
)

// At these prices 1,000 input tokens cost a dollar in a batch.
const batchPolicy = "targets: {m: {provider: openai, model: own, price: {input: 2000, output: 0}, limits: {usd: 100}}}"

func holdOf(t *testing.T, s *Service, requests int) (hold BatchHold, target *quota.Target) {
	t.Helper()
	s.Reads.Stale(func(state *fsm.State) { target = state.Ledger.Compiled().Target("m") })
	workload := new(billing.Workload)
	for range requests {
		if err := workload.Add(new(billing.Bounds), 1000, 10); err != nil {
			t.Fatal(err)
		}
	}
	parts := []BatchPart{{Route: "m", Workload: workload}}
	return BatchHold{Request: quota.Request{Agent: "a"}, Account: quota.AccountOf(target), Parts: parts}, target
}

func TestAJobAndAnOwnerOutlastTheirCallerAndARestart(t *testing.T) {
	t.Parallel()
	dir, owner := t.TempDir(), quota.Owner{Agent: "a", Labels: "user\x00ada\x00"}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	runNode(t, dir, batchPolicy, 0, func(s *Service) {
		key, _, err := s.Admin.CreateKey(t.Context(), fsm.Key{Role: fsm.RoleAgent, Agent: "a", Labels: owner.Labels})
		must(err)
		caller := Caller{Key: key}
		ctx, hangUp := context.WithCancel(WithCaller(t.Context(), caller))
		defer hangUp()
		hold, target := holdOf(t, s, 3)
		first, _, err := s.Jobs.HoldBatch(ctx, hold)
		must(err)
		second, _, err := s.Jobs.HoldBatch(ctx, hold)
		must(err)

		hangUp()
		_, err = s.Admin.RevokeKey(t.Context(), key.ID)
		must(err)
		must(s.Objects.Record(ctx, caller.NewObject(quota.FileObject, "file-1", "a", target)))
		must(s.Jobs.Commit(ctx, first.Bind(quota.Object{ID: "batch_1"})))
		must(s.Jobs.Commit(ctx, second.GiveUp()...))
	})
	runNode(t, dir, batchPolicy, 0, func(s *Service) {
		for _, id := range []string{"file-1", "batch_1"} {
			own, _, err := s.Objects.Find(t.Context(), owner, id)
			_, isForeign, _ := s.Objects.Find(t.Context(), quota.Owner{Agent: "a"}, id)
			if own == nil || !isForeign {
				t.Errorf("%s is %+v for its owner (%v), and foreign to others: %t", id, own, err, isForeign)
			}
		}
		jobs := s.Jobs.Open()
		if len(jobs) != 1 || jobs[0].ObjectID != "batch_1" || jobs[0].Owner != owner {
			t.Fatalf("the open jobs are %+v", jobs)
		}
		meter := s.Jobs.Meter(jobs[0].ID)
		meter.Add(billing.Counts{Input: 500}, nil)
		must(s.Jobs.Commit(t.Context(), meter.Settle()...))
		must(s.Jobs.Commit(t.Context(), meter.Settle()...))
		headroom, err := s.Queries.Headroom(t.Context(), "m", false)
		must(err)
		if limit := headroom.Pools[0].Limits[0]; quota.Money(limit.Used).String() != "3.5" || limit.Held != 0 {
			t.Errorf("a lost hold of $3 and a bill of $0.50 left the budget at %+v", limit)
		}
		tellsOfLoss := func(alarm string) bool { return strings.Contains(alarm, "was charged its hold of $3,") }
		if alarms := s.Cluster().Alarms; !slices.ContainsFunc(alarms, tellsOfLoss) {
			t.Errorf("the alarms are %q", alarms)
		}
	})
}

func TestObjectsAndJobsWaitForVersion2(t *testing.T) {
	t.Parallel()
	runNode(t, t.TempDir(), "targets: {m: {provider: openai}}", quota.FirstVersion, func(s *Service) {
		hold, target := holdOf(t, s, 1)
		_, _, holdErr := s.Jobs.HoldBatch(t.Context(), hold)
		recordErr := s.Objects.Record(t.Context(), Caller{}.NewObject(quota.FileObject, "file-1", "a", target))
		for _, err := range []error{holdErr, recordErr, s.Objects.CheckRoom(t.Context())} {
			refusal, refused := errors.AsType[*quota.Refusal](err)
			if !refused || !strings.Contains(refusal.Detail, "ledger version 2") {
				t.Errorf("got %v", err)
			}
		}
	})
}
