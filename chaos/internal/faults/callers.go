package faults

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/quorate/quorate/chaos/internal/nodes"
)

// misbehave plays a caller for the length of the scene, and again for as long as it has achieved nothing.
func (s *scene) misbehave(what string, caller func(context.Context, *rand.Rand) (int, error)) (string, error) {
	for {
		ctx, cancel := context.WithTimeout(s.ctx, s.hold)
		count, err := caller(ctx, s.random)
		cancel()
		if err != nil {
			return "", err
		}
		if count > 0 || s.ctx.Err() != nil {
			return counted(count, what)
		}
	}
}

func requestErrors(s *scene) (string, error) {
	return s.misbehave("requests got a 403, a 401 or a 429 of their own", s.Gateway.DrawRequestErrors)
}

func poisonRequests(s *scene) (string, error) {
	return s.misbehave("attempts at two requests got a 500", s.Gateway.DrawServerErrors)
}

func earlyEndings(s *scene) (string, error) {
	return s.misbehave("streams were ended before their last event", s.Gateway.DrawEarlyEndings)
}

func falseSettles(s *scene) (string, error) {
	return s.misbehave("streams were settled at nothing by their own caller", s.Gateway.SettleOwnCallsAtZero)
}

func falseUsage(s *scene) (string, error) {
	return s.misbehave("tries to settle two tokens at two trillion were answered", s.Gateway.ClaimAbsurdUsage)
}

func falseReports(s *scene) (evidence string, err error) {
	reports := 0
	err = nodes.Await(s.ctx, func(ctx context.Context) error {
		made, err := s.Gateway.ReportFalsely(ctx)
		reports += made
		return err
	})
	s.wait(s.hold)
	if reports == 0 {
		return "both keys were still bound by their own earlier reports", err
	}
	return fmt.Sprintf("%d false reports by two keys", reports), err
}

// floodNodes goes straight to the nodes, since the network would hold a buffer for each connection.
func floodNodes(s *scene) (string, error) {
	var addrs []string
	for _, n := range s.shuffled(s.Nodes) {
		addrs = append(addrs, n.API)
	}
	return s.misbehave("operations took a row in a table, beside bodies that were never sent",
		func(ctx context.Context, _ *rand.Rand) (int, error) { return s.Gateway.Flood(ctx, addrs) })
}
