package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/cmd/quorate/internal/human"
)

type status struct {
	wire.Cluster
	Ready bool `json:"ready"`
}

func (p process) statusCommand() *cobra.Command {
	return p.operator(&cobra.Command{
		Use:   "status",
		Short: "Show the leader, the members and any alarms",
		Long:  "Show the leader, the members and any alarms. It fails if no node is ready, or if there is an alarm.",
	}, func(ctx context.Context, op operation) error {
		// Readiness comes first: it waits out an election, and steers the client to a node that works.
		notReady := op.client.Ready(ctx)
		cluster, err := op.client.Cluster(ctx)
		if err != nil {
			return err
		}
		if err := show(op.out, status{cluster, notReady == nil}, statusText); err != nil {
			return err
		}
		if notReady != nil {
			return fmt.Errorf("the cluster is not ready: %w", notReady)
		}
		if len(cluster.Alarms) > 0 {
			return errors.New("the cluster has " + human.Plural(len(cluster.Alarms), "alarm"))
		}
		return nil
	})
}

func statusText(s status) string {
	var facts human.Table
	facts.Add("Ready", yesOrNo(s.Ready))
	facts.Add("Leader", cmp.Or(s.Leader, "none"))
	facts.Add("Term", human.Count(s.Term))
	facts.Add("Applied index", human.Count(s.AppliedIndex))
	facts.Add("As seen by", s.Node)
	for _, alarm := range s.Alarms {
		facts.Add("ALARM", alarm)
	}
	return facts.String() + "\n" + membersText(s.Cluster)
}

func (p process) membersCommand() *cobra.Command {
	list := p.operator(&cobra.Command{
		Use:   "list",
		Short: "List the cluster's nodes",
	}, func(ctx context.Context, op operation) error {
		cluster, err := op.client.Cluster(ctx)
		if err != nil {
			return err
		}
		return show(op.out, cluster, membersText)
	})
	return group("members", "See the cluster's nodes", list)
}

func membersText(cluster wire.Cluster) string {
	if len(cluster.Members) == 0 {
		return "This node has not joined a cluster yet.\n"
	}
	table := human.NewTable("NAME", "ROLE", "REGION", "HEALTHY")
	for _, member := range cluster.Members {
		table.Add(member.Name, member.Role, member.Region, yesOrNo(member.Healthy))
	}
	return table.String()
}

func yesOrNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}
