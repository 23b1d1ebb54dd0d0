package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/cmd/quorate/internal/human"
)

// memberTimeout leaves a new leader or voter time to catch up.
const memberTimeout = time.Minute

func (p process) membersCommand() *cobra.Command {
	list := p.operator(&cobra.Command{
		Use:   "list",
		Short: "List the cluster's nodes, and how many more can fail",
	}, func(ctx context.Context, op operation) error {
		cluster, err := op.client.Cluster(ctx)
		if err != nil {
			return err
		}
		return show(op.out, cluster, membersText)
	})
	return group("members", "See and change the cluster's nodes", list,
		p.memberCommand(wire.Add, "Let in a node that is outside, such as one that was removed"),
		p.memberCommand(wire.Remove, "Take a node out of the cluster, and keep it out"),
		p.memberCommand(wire.Promote, "Give a node a vote"),
		p.memberCommand(wire.Demote, "Take away a node's vote, until it is promoted"),
		p.memberCommand(wire.Transfer, "Hand leadership to a node, or to the fittest follower"),
	)
}

func (p process) memberCommand(verb wire.MemberVerb, summary string) *cobra.Command {
	cmd := &cobra.Command{Use: string(verb) + " NODE", Short: summary, Args: takesOne("node, by its name or id")}
	if verb == wire.Transfer {
		cmd.Use, cmd.Args = string(verb)+" [NODE]", takesAtMostOne
	}
	return p.operatorWithin(memberTimeout, acts(cmd), func(ctx context.Context, op operation) error {
		change, err := op.client.ChangeMember(ctx, verb, strings.Join(op.args, ""))
		if err != nil {
			return err
		}
		return show(op.out, change, func(change wire.MemberChange) string { return sentence(change.Done) })
	})
}

func membersText(cluster wire.Cluster) string {
	if len(cluster.Members) == 0 {
		return "This node has not joined a cluster yet.\n"
	}
	now := clockOf(cluster)
	members := human.NewTable("NAME", "ROLE", "REGION", "HEALTHY", "VERSION", ">LAG", "LAST CONTACT", "ID", "NOTE")
	for _, m := range cluster.Members {
		role := m.Role
		if m.Replica && role == "nonvoter" {
			role = "replica"
		}
		members.Add(m.Name, role, m.Region, yesOrNo(m.Healthy), m.Version, human.Count(m.Lag), contactText(m, now), m.ID, m.Note)
	}
	parts := []string{members.String()}
	if len(cluster.Outside) > 0 {
		outside := human.NewTable("OUTSIDE", "REGION", "VERSION", "LAST CONTACT", "ID", "BECAUSE")
		for _, m := range cluster.Outside {
			outside.Add(m.Name, m.Region, m.Version, contactText(m, now), m.ID, m.Note)
		}
		parts = append(parts, outside.String())
	}
	return strings.Join(append(parts, spareText(cluster)), "\n")
}

// clockOf returns the time on the node that answered, which has just heard from itself.
func clockOf(cluster wire.Cluster) (now time.Time) {
	for _, m := range cluster.Members {
		if m.LastContact.After(now) {
			now = m.LastContact
		}
	}
	return now
}

func contactText(m wire.Member, now time.Time) string {
	switch age := now.Sub(m.LastContact); {
	case m.LastContact.IsZero():
		return "never"
	case age < time.Second:
		return "now"
	default:
		return human.Duration(age) + " ago"
	}
}

// namesAnotherCluster knows the words of a refused handshake, as an alarm is only a sentence.
func namesAnotherCluster(alarm string) bool { return strings.Contains(alarm, " belongs to cluster ") }

func spareText(cluster wire.Cluster) string {
	switch {
	case cluster.ClusterID == "":
		return "This node has not joined a cluster yet.\n"
	case cluster.Spare < 0 && slices.ContainsFunc(cluster.Alarms, namesAnotherCluster):
		return "This node has no quorum, and nodes of another cluster turn it away. If that cluster was recovered or restored from this one,\n" +
			"start this node with an empty data folder. Do not recover it too: two clusters would each grant the whole budget.\n"
	case cluster.Spare < 0:
		return fmt.Sprintf("The quorum is lost: %s must come back. If that cannot be, see \"quorate recover --help\".\n", human.Plural(-cluster.Spare, "voter"))
	case cluster.Spare == 0:
		return "The cluster can take no more failures: it stops if one more voter does.\n"
	default:
		return fmt.Sprintf("The cluster can take %s.\n", human.Plural(cluster.Spare, "more failure"))
	}
}
