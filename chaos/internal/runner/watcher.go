package runner

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/quorate/quorate/chaos/internal/history"
	"github.com/quorate/quorate/chaos/internal/nodes"
)

const (
	watchInterval = 100 * time.Millisecond
	// A pause that overruns by an election timeout may have cost the nodes one, too.
	stallTime = 250 * time.Millisecond
)

// watcher asks each node, past the spoiled links, whether it leads and what alarms it has.
type watcher struct {
	nodes    []*nodes.Node
	recorder *history.Recorder

	mu      sync.Mutex
	leaders []history.Leader
	alarms  []string
	stalls  []history.Stall
}

func newWatcher(all []*nodes.Node, recorder *history.Recorder) *watcher {
	return &watcher{nodes: all, recorder: recorder}
}

func (w *watcher) watch(ctx context.Context) {
	var watching sync.WaitGroup
	for _, n := range w.nodes {
		watching.Go(func() {
			for ; ctx.Err() == nil; pause(ctx, watchInterval) {
				w.look(ctx, n)
			}
		})
	}
	for ctx.Err() == nil {
		from := w.recorder.Now()
		if pause(ctx, watchInterval); w.recorder.Now()-from > watchInterval+stallTime {
			w.stalls = append(w.stalls, history.Stall{From: from, Until: w.recorder.Now()})
		}
	}
	watching.Wait()
}

func (w *watcher) look(ctx context.Context, n *nodes.Node) {
	view, err := n.View(ctx)
	if err != nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	// A later snapshot can mend a node that diverged, so the last hashes alone might not show it.
	for _, alarm := range view.Alarms {
		if strings.Contains(alarm, "state hashes") && len(w.alarms) == 0 {
			w.alarms = append(w.alarms, n.Name+" raised an alarm: "+alarm)
		}
	}
	if view.Leader != n.Name {
		return
	}
	now := w.recorder.Now()
	if i := slices.IndexFunc(w.leaders, func(l history.Leader) bool { return l.Node == n.Name && l.Term == view.Term }); i >= 0 {
		w.leaders[i].Until = now
	} else {
		w.leaders = append(w.leaders, history.Leader{Node: n.Name, Term: view.Term, From: now, Until: now})
	}
}
