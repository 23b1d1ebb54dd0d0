package check

import (
	"net/http"
	"testing"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/chaos/internal/history"
	"github.com/quorate/quorate/chaos/internal/model"
)

// A batchScript has one batch, which held $9, and was billed and charged $8.
type batchScript struct {
	batch  history.Batch
	listed []*wire.Reservation
	budget wire.LimitHeadroom
	exits  []history.Exit
}

func newBatchScript() *batchScript {
	owner, other := model.BatchAgents[0], model.BatchAgents[1]
	return &batchScript{
		batch: history.Batch{
			GatewayCall: history.GatewayCall{ID: "run", Agent: owner, Node: "n1", Ending: history.Complete},
			ProviderID:  "batch_1",
			Taken:       []history.TakenBatch{{ID: "batch_1", Ended: true, Requests: 2, Input: 10, USD: 8 * dollar}},
			Lookups: []history.Lookup{
				{Agent: owner, Status: http.StatusOK}, {Agent: other, Status: http.StatusNotFound, Code: wire.NotFound},
			},
		},
		listed: []*wire.Reservation{{
			ID: "r", State: wire.Settled, Agent: owner, Run: "run", Target: model.BatchGPT, USD: new(9 * dollar),
			Job: &wire.Job{ProviderID: "batch_1"}, Usage: &wire.Usage{InputTokens: 10, USD: new(8 * dollar)},
		}},
		budget: wire.LimitHeadroom{Used: int64(8 * dollar)},
	}
}

func (s *batchScript) stillHeld() {
	s.listed[0].State, s.listed[0].Usage = wire.Started, nil
	s.budget = wire.LimitHeadroom{Held: int64(9 * dollar)}
}

func (s *batchScript) stillRunning() {
	s.stillHeld()
	s.batch.Taken[0] = history.TakenBatch{ID: "batch_1"}
}

func (s *batchScript) lostItsGateway() {
	s.stillHeld()
	s.exits = []history.Exit{{Node: "n1", At: millis(1)}}
}

func (s *batchScript) violation(t *testing.T) error {
	read := reading(2000, model.BatchPool, "usd_per_month", s.budget)
	read.Workload = model.AuditWorkload
	e := script{read, listing(2100, s.listed...)}.indexed(t)
	e.Run.Batches, e.Run.Exits = []history.Batch{s.batch}, s.exits
	if _, err := batchesAreHeldAndChargedOnce(e); err != nil {
		return err
	}
	_, err := objectsStayWithTheirOwners(e)
	return err
}

func TestABatchIsHeldUntilItIsChargedItsBillAndOnlyItsOwnerSeesIt(t *testing.T) {
	type change = func(*batchScript)
	asItIs := func(*batchScript) {}
	// Each history is good after its first change, and bad after both.
	for name, changes := range map[string][2]change{
		"charged twice":   {asItIs, func(s *batchScript) { s.budget.Used *= 2 }},
		"another bill":    {asItIs, func(s *batchScript) { s.batch.Taken[0].USD-- }},
		"a short hold":    {asItIs, func(s *batchScript) { s.listed[0].USD = new(7 * dollar) }},
		"sent twice":      {asItIs, func(s *batchScript) { s.batch.Taken = append(s.batch.Taken, s.batch.Taken[0]) }},
		"too dear":        {asItIs, func(s *batchScript) { s.batch.TooDear = true }},
		"settled early":   {asItIs, func(s *batchScript) { s.batch.Taken[0].Ended = false }},
		"never sent":      {asItIs, func(s *batchScript) { s.batch.Taken = nil }},
		"a lost hold":     {(*batchScript).stillRunning, func(s *batchScript) { s.listed, s.budget.Held = nil, 0 }},
		"an unseen hold":  {(*batchScript).stillRunning, func(s *batchScript) { s.budget.Held = 0 }},
		"another's id":    {(*batchScript).stillRunning, func(s *batchScript) { s.listed[0].Job.ProviderID = "batch_2" }},
		"never settled":   {(*batchScript).lostItsGateway, func(s *batchScript) { s.exits = nil }},
		"seen by another": {asItIs, func(s *batchScript) { s.batch.Lookups[1] = history.Lookup{Status: http.StatusOK} }},
		"lost its owner":  {asItIs, func(s *batchScript) { s.batch.Lookups[0].Status = http.StatusNotFound }},
	} {
		s := newBatchScript()
		changes[0](s)
		if err := s.violation(t); err != nil {
			t.Errorf("%s: the good history was rejected: %v", name, err)
		}
		changes[1](s)
		if s.violation(t) == nil {
			t.Errorf("%s: the bad history was accepted", name)
		}
	}
}
