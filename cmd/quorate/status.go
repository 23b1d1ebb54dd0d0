package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/api/client"
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/cmd/quorate/internal/human"
)

type status struct {
	wire.Cluster
	Ready bool `json:"ready"`
	// Providers is nil if it could not be read, as without a quorum.
	Providers *wire.Targets `json:"providers,omitempty"`
	// Backpressure holds only the pools that are under it.
	Backpressure []wire.PoolQueue `json:"backpressure,omitempty"`
}

func (p process) statusCommand() *cobra.Command {
	return p.operator(&cobra.Command{
		Use:   "status",
		Short: "Show the leader, the members, and any alarms, pauses, stopped targets and backpressure",
		Long:  "Show the leader, the members, and any alarms, pauses, stopped targets and backpressure. It fails if no node is ready, or if there is an alarm.",
	}, func(ctx context.Context, op operation) error {
		// Readiness comes first: it waits out an election, and steers the client to a node that works.
		notReady := op.client.Ready(ctx)
		cluster, err := op.client.Cluster(ctx)
		if err != nil {
			return err
		}
		s := status{Cluster: cluster, Ready: notReady == nil}
		var unread error
		if s.Ready {
			unread = s.readFleet(ctx, op.client)
		}
		if err := show(op.out, s, statusText); err != nil {
			return err
		}
		if notReady != nil {
			return fmt.Errorf("the cluster is not ready: %w", notReady)
		}
		if len(cluster.Alarms) > 0 {
			return errors.New("the cluster has " + human.Plural(len(cluster.Alarms), "alarm"))
		}
		return unread
	})
}

func (s *status) readFleet(ctx context.Context, c *client.Client) error {
	targets, err := c.Targets(ctx)
	if err != nil {
		return fmt.Errorf("reading the targets: %w", err)
	}
	s.Providers = &targets
	queues, err := c.Backpressure(ctx, "")
	if err != nil {
		return fmt.Errorf("reading the queues: %w", err)
	}
	s.Backpressure = slices.DeleteFunc(queues.Pools, func(q wire.PoolQueue) bool { return !q.Pressure })
	return nil
}

func pressureText(queues []wire.PoolQueue) string {
	table := human.NewTable("POOL UNDER BACKPRESSURE", ">WAITING", ">AT MOST", ">LONGEST WAIT")
	for _, q := range queues {
		table.Add(q.Name, human.Count(q.Waiting), human.Count(q.Max), human.Duration(time.Duration(q.OldestMillis)*time.Millisecond))
	}
	return table.String()
}

func statusText(s status) string {
	var facts human.Table
	facts.Add("Ready", yesOrNo(s.Ready))
	facts.Add("Leader", cmp.Or(s.Leader, "none"))
	facts.Add("Term", human.Count(s.Term))
	facts.Add("Applied index", human.Count(s.AppliedIndex))
	facts.Add("Ledger version", human.Count(s.LedgerVersion))
	if !s.LedgerSince.IsZero() {
		age := max(0, clockOf(s.Cluster).Sub(s.LedgerSince)).Round(time.Second)
		facts.Add("Ledger age", fmt.Sprintf("%s, since %s", human.Duration(age), human.Time(s.LedgerSince)))
	}
	facts.Add("As seen by", s.Node)
	for _, alarm := range s.Alarms {
		facts.Add("ALARM", alarm)
	}
	parts := []string{facts.String(), membersText(s.Cluster)}
	if s.Providers != nil {
		parts = append(parts, healthText(*s.Providers)...)
	}
	if len(s.Backpressure) > 0 {
		parts = append(parts, pressureText(s.Backpressure))
	}
	return strings.Join(parts, "\n")
}
