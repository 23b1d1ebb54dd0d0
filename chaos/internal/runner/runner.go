// Package runner carries out one chaos run, from an empty folder to a saved history. It starts the cluster and the
// workloads, injects the faults, and takes the final reads. It does not judge the history: package check does.
//
// The caller fills in a Config, calls its Check, and passes it to Record.
package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/chaos/internal/check"
	"github.com/quorate/quorate/chaos/internal/faults"
	"github.com/quorate/quorate/chaos/internal/gatewayload"
	"github.com/quorate/quorate/chaos/internal/history"
	"github.com/quorate/quorate/chaos/internal/model"
	"github.com/quorate/quorate/chaos/internal/nodes"
	"github.com/quorate/quorate/chaos/internal/testbed"
	"github.com/quorate/quorate/chaos/internal/workload"
	"github.com/quorate/quorate/internal/hook"
)

const (
	// lastStep is the latest time at which a step may begin. Slow steps must not make the run outlast the time for
	// which the ledger remembers ids.
	lastStep = 7 * time.Minute

	warmUp = 2 * time.Second
	// waitTimeout bounds each wait for a cluster that has no fault in force.
	waitTimeout = 30 * time.Second
)

type run struct {
	Config
	bed       *testbed.Testbed
	load      *workload.Load
	gateway   *gatewayload.Load
	goClients goClients
	recorder  *history.Recorder
	record    history.Run
}

// Record makes the run, and saves its history in cfg.Dir. No process outlives it.
func Record(ctx context.Context, cfg Config) (*history.History, error) {
	steps, err := cfg.steps()
	if err != nil {
		return nil, err
	}
	gateway, err := gatewayload.New(cfg.Seed)
	if err != nil {
		return nil, err
	}
	defer gateway.Close()
	webhook, err := listenForAlerts()
	if err != nil {
		return nil, err
	}
	defer webhook.server.Close()
	shift, midnight := cfg.clockShift(time.Now())
	load := workload.New(workload.Config{
		Seed: cfg.Seed, Midnight: midnight, Released: cfg.hasReleasedNodes(), ProviderURL: gateway.ProviderURL(),
		AlertURL: webhook.url, OneName: cfg.OneName,
	})
	env := append(gateway.Env(), alertSecretSetting(), hook.ClockShiftVariable+"="+shift.String())
	env = append(env, "QUORATE_GATEWAY_POLL_INTERVAL=200ms") // So that batches are settled within a run.
	bed, err := cfg.newTestbed(load.Policy(), env)
	if err != nil {
		return nil, err
	}
	defer bed.Close()
	r := &run{Config: cfg, bed: bed, load: load, gateway: gateway}
	bed.OnNodesChanged = r.publishEndpoints
	if err := withTimeout(ctx, r.start); err != nil {
		return nil, err
	}

	r.recorder = history.NewRecorder()
	r.record = history.Run{
		Command: cfg.Command(), Seed: cfg.Seed, Drill: cfg.Drill, Released: cfg.hasReleasedNodes(),
		Began: r.recorder.Began().Add(shift), Midnight: midnight, Policy: load.Policy(),
	}
	for _, n := range bed.Nodes {
		r.record.Nodes = append(r.record.Nodes, n.Name)
	}
	r.applyLoad(ctx, steps)
	r.finishGatewayCalls(ctx)
	r.audit(ctx)
	r.record.Alerts = webhook.received()
	if ctx.Err() != nil {
		return nil, errors.New("interrupted; every node has been stopped")
	}
	h := &history.History{Run: r.record, Ops: r.recorder.Ops(), Calls: r.recorder.Calls(), Bills: r.recorder.Bills()}
	return h, h.Save(cfg.Dir)
}

// applyLoad runs every client for as long as the steps take, and returns once all have stopped.
func (r *run) applyLoad(ctx context.Context, steps []faults.Step) {
	loaded, stopLoad := context.WithCancel(ctx)
	var busy sync.WaitGroup
	watcher := newWatcher(r.bed.Cluster, r.recorder)
	busy.Go(func() { r.load.Run(loaded, r.recorder) })
	r.gateway.Begin(r.recorder)
	busy.Go(func() { r.gateway.Run(loaded) })
	if !r.hasReleasedNodes() {
		busy.Go(func() { r.gateway.Interfere(loaded) })
		busy.Go(func() { r.gateway.MakeBatches(loaded) })
	}
	if r.Spenders {
		r.record.SpenderKinds = gatewayload.SpenderKinds()
		busy.Go(func() { r.spend(loaded) })
	}
	busy.Go(func() { watcher.watch(loaded) })
	if r.Drill != "" {
		busy.Go(func() { r.goClients.run(loaded, r.recorder) })
	}
	r.injectFaults(ctx, steps)
	r.record.Ended = r.recorder.Now()
	stopLoad()
	busy.Wait()
	r.record.Leaders = watcher.leaders
	r.record.Stalls = watcher.stalls
	r.record.HashesCompared = len(watcher.compared)
	r.record.Incidents = append(r.record.Incidents, watcher.alarms...)
}

func (cfg Config) newTestbed(policy string, env []string) (*testbed.Testbed, error) {
	cluster := nodes.Config{Binary: cfg.Binary, Dir: cfg.Dir, Size: cfg.Nodes, Policy: policy, Env: env}
	cluster.Flags = []string{"--snapshot-bytes", strconv.Itoa(faults.SnapshotBytes)}
	if cfg.hasReleasedNodes() {
		return testbed.New(cluster, cfg.Seed, cfg.ReleasedBinary)
	}
	return testbed.New(cluster, cfg.Seed, "")
}

// start starts the nodes, and gives every client its key and their addresses.
func (r *run) start(ctx context.Context) error {
	if err := r.bed.Start(ctx); err != nil {
		return err
	}
	r.publishEndpoints()
	create := func(ctx context.Context, request wire.KeyRequest) (key wire.Key, err error) {
		// On a busy machine an election may interrupt the request, so it is retried.
		err = nodes.Await(ctx, func(ctx context.Context) error {
			key, err = r.bed.Nodes[0].Client.CreateKey(ctx, request)
			return err
		})
		return key, err
	}
	err := r.load.MakeKeys(ctx, r.bed.AdminKey, create)
	r.goClients.agent, r.goClients.key = r.load.PlainAgent()
	return errors.Join(err, r.gateway.MakeKeys(ctx, model.GatewayAgents(), create))
}

func (r *run) publishEndpoints() {
	var endpoints []workload.Endpoint
	for _, n := range r.bed.Nodes {
		endpoints = append(endpoints, workload.Endpoint{Name: n.Name, Addr: r.bed.Proxies[n].API})
	}
	r.load.SetEndpoints(endpoints)
	r.gateway.SetEndpoints(endpoints)
	r.goClients.endpoints.Store(&endpoints)
}

// injectFaults injects the steps, and lets the cluster recover after each. It ends the run if the cluster does not.
func (r *run) injectFaults(ctx context.Context, steps []faults.Step) {
	nodes.Sleep(ctx, warmUp)
	r.record.WarmedUp = r.recorder.Now()
	target := faults.Target{Bed: r.bed, Gateway: r.gateway, Editor: r.load}
	for i, step := range steps {
		r.logf("step %d of %d: %s", i+1, len(steps), step)
		injected, incidents := target.Inject(ctx, step, r.recorder.Now)
		r.record.Faults = append(r.record.Faults, injected...)
		r.record.Incidents = append(r.record.Incidents, incidents...)
		if len(injected) == 0 || ctx.Err() != nil {
			return
		}
		for _, fault := range injected {
			r.logf("  %s", strings.TrimPrefix(strings.Join(fault.Nodes, ", ")+": "+fault.Evidence, ": "))
		}
		// After a task that failed half way, the members are not those that later steps expect.
		failed := !injected[0].TookEffect && len(incidents) > 0
		if !r.awaitRecovery(ctx, injected[0]) || failed || r.recorder.Now() > lastStep {
			return
		}
	}
	nodes.Sleep(ctx, r.Duration-r.recorder.Now())
}

func (r *run) awaitRecovery(ctx context.Context, fault history.Fault) bool {
	for nodes.Sleep(ctx, check.RateWindow); ctx.Err() == nil; nodes.Sleep(ctx, 250*time.Millisecond) {
		now := r.recorder.Now()
		h := &history.History{Run: r.record, Ops: r.recorder.Ops()}
		if after, ok := check.Resumed(h, fault, now); ok {
			r.logf("  healed; grants were back after %d ms; %d operations so far", after.Milliseconds(), len(h.Ops))
			return true
		}
		if now > fault.Until+check.ResumeWithin+check.RateWindow {
			r.logf("  healed, but grants did not come back")
			break
		}
	}
	return false
}

// audit takes the final reads and state hashes. It reports no failure, because the checkers notice what is missing.
func (r *run) audit(ctx context.Context) {
	r.logf("reading the final state")
	exits := r.bed.UnexpectedExits()
	r.record.Incidents = append(r.record.Incidents, exits...)
	var applied uint64
	for _, n := range r.bed.Nodes {
		if view, err := n.View(ctx); err == nil {
			applied = max(applied, view.AppliedIndex)
		}
	}
	if len(exits) == 0 {
		err := withTimeout(ctx, func(ctx context.Context) error { return r.load.Audit(ctx, r.recorder) })
		if err != nil && ctx.Err() == nil {
			r.logf("  the final reads failed: %v", err)
		}
	}
	_ = withTimeout(ctx, func(ctx context.Context) error {
		members, err := r.bed.AwaitHashes(ctx, applied)
		for _, m := range members {
			r.record.Hashes = append(r.record.Hashes, history.Hash{Node: m.Name, Index: m.StateHashIndex, Hash: m.StateHash})
		}
		return err
	})
}

func (r *run) logf(format string, args ...any) {
	fmt.Fprintf(r.Progress, "%5.1fs  %s\n", r.recorder.Now().Seconds(), fmt.Sprintf(format, args...))
}

// DropData removes the nodes' data folders from a run's folder. They are only useful if the run failed.
func DropData(dir string) error {
	folders, err := filepath.Glob(filepath.Join(dir, "n*-data"))
	for _, folder := range folders {
		err = errors.Join(err, os.RemoveAll(folder))
	}
	return err
}

func withTimeout(ctx context.Context, wait func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	return wait(ctx)
}
