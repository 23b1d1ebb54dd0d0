package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/quorate/quorate/chaos/internal/history"
	"github.com/quorate/quorate/chaos/internal/nodes"
)

const (
	// patience bounds how long a fault may take to bite.
	patience = 20 * time.Second
	// taskPatience bounds an operator's task, which may wait for each of five nodes in turn.
	taskPatience = 45 * time.Second
	// headStart lets a mild fault bite before the one that it comes with stops all traffic.
	headStart = 500 * time.Millisecond
)

// scene is one fault being played.
type scene struct {
	*Rig
	ctx    context.Context
	random *rand.Rand
	hold   time.Duration
	// leader led when the step began. followers are the rest, shuffled.
	leader    *nodes.Node
	followers []*nodes.Node

	victims []*nodes.Node
	lethal  bool // its victims are meant to die
}

// Suffer plays a step and heals it. Incidents are what went wrong that no fault asked for.
func (r *Rig) Suffer(ctx context.Context, step Step, now func() history.Time) (played []history.Fault, incidents []string) {
	limit := step.hold + patience
	if step.faults[0].promised {
		limit = 3*step.hold + taskPatience
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	leader, err := r.Leader(ctx)
	if err != nil {
		return nil, []string{fmt.Sprintf("before %s, with no fault in force: %v", step, err)}
	}

	followers := r.Except(leader)
	played = make([]history.Fault, len(step.faults))
	scenes := make([]*scene, len(step.faults))
	var playing sync.WaitGroup
	for i, f := range step.faults {
		s := &scene{Rig: r, ctx: ctx, random: rand.New(rand.NewPCG(step.seed, uint64(i))), hold: step.hold, leader: leader}
		s.followers, scenes[i] = s.shuffled(followers), s
		playing.Go(func() {
			if i == 0 && len(step.faults) > 1 {
				s.wait(headStart)
			}
			played[i] = s.play(f, now())
		})
	}
	playing.Wait()

	var doomed []*nodes.Node
	if scenes[0].lethal {
		doomed = scenes[0].victims
	}
	incidents = r.Exits(doomed...)
	if step.faults[0].promised && !played[0].TookEffect {
		incidents = append(incidents, fmt.Sprintf("%s failed: %s", step, played[0].Evidence))
	}
	if err := r.heal(context.WithoutCancel(ctx)); err != nil {
		incidents = append(incidents, fmt.Sprintf("healing %s: %v", step, err))
	}
	for healed, i := now(), 0; i < len(played); i++ {
		played[i].Until, played[i].Members = healed, names(r.Nodes)
	}
	return played, incidents
}

// Exits describes each node that is not running, other than those expected.
func (r *Rig) Exits(expected ...*nodes.Node) (incidents []string) {
	for _, n := range r.Except(expected...) {
		if !n.Running() {
			lines := strings.Split(strings.TrimSpace(n.Log()), "\n")
			incidents = append(incidents, fmt.Sprintf("%s exited unasked; its log ends: %s", n.Name, lines[len(lines)-1]))
		}
	}
	return incidents
}

func (s *scene) play(f fault, from history.Time) history.Fault {
	evidence, err := f.inject(s)
	if err != nil {
		evidence = err.Error()
	}
	return history.Fault{
		Kind: f.kind, Nodes: names(s.victims), From: from, Harmless: f.harmless, TookEffect: err == nil, Evidence: evidence,
	}
}

func (s *scene) wait(d time.Duration) {
	select {
	case <-time.After(d):
	case <-s.ctx.Done():
	}
}

func (s *scene) coin() bool { return s.random.IntN(2) == 0 }

func (s *scene) shuffled(some []*nodes.Node) []*nodes.Node {
	some = slices.Clone(some)
	s.random.Shuffle(len(some), func(a, b int) { some[a], some[b] = some[b], some[a] })
	return some
}

// choose makes victims of count nodes. Half of the time the leader is among them.
func (s *scene) choose(count int) []*nodes.Node {
	s.victims = slices.Clone(s.followers[:count])
	if s.coin() {
		s.victims[0] = s.leader
	}
	return s.victims
}

// cast is the nodes as the step began. A mild fault keeps to it, since its companion may change Nodes.
func (s *scene) cast() []*nodes.Node { return append(slices.Clone(s.followers), s.leader) }

func (s *scene) minority() int { return len(s.Nodes) / 2 }

// awaitSuccessor waits until a node that is no victim leads.
func (s *scene) awaitSuccessor() (evidence string, err error) {
	err = nodes.Await(s.ctx, func(ctx context.Context) error {
		for _, n := range s.Except(s.victims...) {
			if view, err := n.View(ctx); err == nil && view.Leader == n.Name {
				evidence = fmt.Sprintf("%s took over in term %d", n.Name, view.Term)
				return nil
			}
		}
		return fmt.Errorf("nobody took over from %s", s.leader.Name)
	})
	return evidence, err
}

// counted is the evidence of a fault whose effects can be counted.
func counted(count int, what string) (string, error) {
	if count == 0 {
		return "", fmt.Errorf("no %s", what)
	}
	return fmt.Sprintf("%d %s", count, what), nil
}

func names(some []*nodes.Node) (all []string) {
	for _, n := range some {
		all = append(all, n.Name)
	}
	return all
}
