package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/quorate/quorate/api/client"
	"github.com/quorate/quorate/chaos/internal/nodes"
)

// meetingTime is how soon after the older cluster is back the younger one must have stopped.
const meetingTime = 10 * time.Second

// wipeFirst wipes a node that founds a cluster by itself, as a first node does, and starts it while
// the others are down. Once they are back it must stop serving. It is then wiped again, and rejoins.
func wipeFirst(s *scene) (string, error) {
	first := s.choose(1)[0]
	nodes.Kill(s.Nodes...)
	evidence, err := s.foundSecondCluster(first)
	if wipeErr := first.Wipe(); wipeErr != nil {
		return "", wipeErr
	}
	if err := errors.Join(err, first.Start()); err != nil {
		return "", err
	}
	_, err = s.awaitWhole()
	return evidence, err
}

// foundSecondCluster keeps the workload's clients from that cluster, which cannot know of the first until they meet.
func (s *scene) foundSecondCluster(first *nodes.Node) (string, error) {
	hidden, err := s.FreeAddrs(1)
	if err != nil {
		return "", err
	}
	api, flags := first.API, first.Flags
	first.API, first.Flags = hidden[0], append(slices.Clone(flags), "--bootstrap-expect", "1")
	err = errors.Join(first.Wipe(), first.Start())
	first.API, first.Flags = api, flags
	if err != nil {
		return "", err
	}
	second, err := client.New(client.Config{Addrs: hidden, Key: s.AdminKey, RetryFor: -1})
	if err != nil {
		return "", err
	}
	defer second.Close()
	if err := nodes.Await(s.ctx, second.Ready); err != nil {
		return "", fmt.Errorf("%s founded no cluster: %w", first.Name, err)
	}

	for _, n := range s.Except(first) {
		if err := n.Start(); err != nil {
			return "", err
		}
	}
	if _, err := s.Leader(s.ctx); err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(s.ctx, meetingTime)
	defer cancel()
	err = nodes.Await(ctx, func(context.Context) error {
		if second.Ready(s.ctx) == nil {
			return fmt.Errorf("%s goes on granting from a cluster of its own, beside the older one", first.Name)
		}
		return nil
	})
	return first.Name + " founded a second cluster, and stopped serving on meeting the first", err
}
