package workload

import (
	"sync"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/chaos/internal/history"
	"github.com/quorate/quorate/chaos/internal/model"
)

// The agents, each a profile of its own.
const (
	// owner has guarantees that it never lends, and no ceiling.
	owner = "owner"
	// lender has guarantees that it may lend, and ceilings.
	lender = "lender"
	// borrower has only ceilings.
	borrower = "borrower"
	// anybody has no share, and makes every call that names no agent.
	anybody = "chaos"
)

func foundingAgents() map[string]model.Agent {
	return map[string]model.Agent{
		owner: {Priority: wire.Critical, Shares: map[string]model.Share{
			model.SharesLane:  {Guaranteed: model.Limits{Concurrency: 1, TPH: 300}},
			model.ContestLane: {Guaranteed: model.Limits{RPS: 4}},
		}},
		lender: {Priority: wire.High, Shares: map[string]model.Share{
			model.SharesLane:  {Guaranteed: model.Limits{Concurrency: 2, TPH: 400}, Burst: model.Limits{Concurrency: 3, TPH: 800}, Lend: 50},
			model.ContestLane: {Guaranteed: model.Limits{RPS: 2}, Burst: model.Limits{RPS: 5}},
		}},
		borrower: {Priority: wire.Low, Shares: map[string]model.Share{
			model.SharesLane:  {Burst: model.Limits{Concurrency: 2, TPH: 600}},
			model.ContestLane: {Burst: model.Limits{RPS: 6}},
		}},
		anybody: {},
	}
}

// moveShares sets the shares of SharesLane near what each profile has spent, so that calls fall on
// both sides of each figure, and returns limits that hold them. No figure comes or goes.
func (c *client) moveShares(agents map[string]model.Agent, used int64) model.Limits {
	guarantee := func(agent string) model.Limits {
		return model.Limits{Concurrency: c.between(1, 2), TPH: c.spending.of(agent) + c.between(1, 600)}
	}
	owned, lent := guarantee(owner), guarantee(lender)
	promised := owned.TPH + lent.TPH
	pool := model.Limits{
		Concurrency: owned.Concurrency + lent.Concurrency + 1,
		TPH:         max(used, promised+c.spending.of(borrower)+c.spending.of(anybody)) + c.between(100, 700),
	}
	ceiling := func(slots, tokens int64) model.Limits {
		return model.Limits{Concurrency: slots + c.between(0, 1), TPH: min(pool.TPH, tokens+c.between(100, 600))}
	}
	agents[owner].Shares[model.SharesLane] = model.Share{Guaranteed: owned}
	agents[lender].Shares[model.SharesLane] = model.Share{
		Guaranteed: lent, Burst: ceiling(lent.Concurrency, lent.TPH), Lend: []model.Percent{0, 2, 50, 100}[c.rand.IntN(4)],
	}
	agents[borrower].Shares[model.SharesLane] = model.Share{Burst: ceiling(1, c.spending.of(borrower)+100)}
	return pool
}

// spending is the tokens that clients have seen each agent's settled calls use in SharesLane.
type spending struct {
	mu      sync.Mutex
	counted map[string]bool // by id
	tokens  map[string]int64
}

func newSpending() *spending {
	return &spending{counted: make(map[string]bool), tokens: make(map[string]int64)}
}

func (s *spending) note(op history.Op) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, step := range op.Steps {
		if r := step.Reservation; r != nil && r.Target == model.SharesLane && r.Usage != nil && !s.counted[r.ID] {
			s.counted[r.ID] = true
			s.tokens[r.Agent] += r.Usage.InputTokens + r.Usage.OutputTokens
		}
	}
}

func (s *spending) of(agent string) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tokens[agent]
}
