// Package report adds up the history of usage, as pages of JSON or as one stream of CSV.
//
// A report's memory does not depend on how many days or names it covers. Rows in order of name are added up a day or
// a month at a time, if they are grouped by one. Groups that do not fit in memory go to disk as sorted runs, which are
// then merged. Reports take turns on half of the node's cores, and none keeps its turn or its groups while a caller
// reads.
//
// The caller makes one [Reporter] for a node. Its methods take a context from [inflight.Begin], whose key they charge.
package report

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/api/convert"
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/node/inflight"
	"github.com/quorate/quorate/node/scratch"
	"github.com/quorate/quorate/quota"
)

const (
	// maxReports bounds the pages that a node works on at once, and separately its downloads of CSV.
	maxReports = 64
	// maxReaders bounds the reports that are in the middle of a day, each of which holds one of its files in memory.
	maxReaders = 8
	// The groups of one report may take maxGroupBytes of memory, and those of all reports four times that.
	maxGroupBytes = 32 << 20
	// A report lets others have their turn after stepsPerTurn rows, which take a few milliseconds. It loses a turn that
	// lasts maxTurn, so that a report which waits for a disk or for another node does not hold up the others.
	stepsPerTurn = 4096
	maxTurn      = 100 * time.Millisecond
)

// History is the usage of all agents. A day is written as the midnight that begins its date in UTC.
type History interface {
	// Days returns, in order, the days at or after from and before until that have rows.
	Days(from, until quota.Instant) []quota.Instant
	// Rows yields the rows of those days. A row is valid only until the next.
	Rows(ctx context.Context, from, until quota.Instant) iter.Seq2[*quota.UsageRow, error]
}

// Source is all that a report is made from, as of one log index.
type Source struct {
	History
	Index uint64
	At    quota.Instant
	// Zone is the time zone of the history's days. It is empty for UTC.
	Zone      string
	Retention wire.Retention
	Policy    quota.Policy
	PriceOf   convert.PriceOf
}

// Reporter makes the reports of one node. It is safe for concurrent use.
type Reporter struct {
	pages, downloads *inflight.Slots
	// These are semaphores. A job acquires its key's CPU slot first, then any place among the readers, and then a turn.
	readers, turns chan struct{}
	// summing counts the reports that have groups in memory, each of which may have groupBytes at most.
	summing    atomic.Int64
	groupBytes int
	disk       *scratch.Disk
	readAheads readAheadCache
}

// NewReporter returns a reporter that keeps its temporary files in dir.
func NewReporter(dir string) *Reporter {
	return &Reporter{
		pages: inflight.NewSlots(maxReports), downloads: inflight.NewSlots(maxReports),
		readers: make(chan struct{}, maxReaders), turns: make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2)),
		groupBytes: maxGroupBytes, disk: newScratchDisk(dir),
	}
}

// job is the work on one report, and its claim to the node's processor. Only one goroutine may use it.
type job struct {
	ctx      context.Context
	reporter *Reporter
	request  *inflight.Request
	slots    *inflight.Slots
	steps    int
	// isReading means that the job is in the middle of a day of the history.
	isReading bool
	// turn ends the job's turn when it fires. It is nil between turns.
	turn *time.Timer
}

// begin takes one of slots, or returns an [*inflight.Busy]. The caller must end the job.
func (r *Reporter) begin(ctx context.Context, slots *inflight.Slots) (*job, error) {
	request := inflight.FromContext(ctx)
	if !slots.TryAcquire(request.Key()) {
		return nil, &inflight.Busy{Detail: fmt.Sprintf("this node is already making %d reports, or this key's share of "+
			"them; wait for one to end, or use another node", maxReports)}
	}
	return &job{ctx: ctx, reporter: r, request: request, slots: slots}, nil
}

func (j *job) end() {
	j.pause()
	j.slots.Release(j.request.Key())
}

// step is called before the work on each row. It waits for a turn if the job needs one, and fails if the caller has
// left.
func (j *job) step() error {
	j.steps++
	if j.turn != nil && j.steps%stepsPerTurn != 0 {
		return nil
	}
	j.pause()
	runtime.Gosched()
	if err := j.acquire(j.reporter.turns); err != nil {
		return err
	}
	j.turn = time.AfterFunc(maxTurn, func() { <-j.reporter.turns })
	return nil
}

// acquire waits for a place in a semaphore. It takes the key's own CPU slot first, so that a key's many reports get no
// more places than another key's one.
func (j *job) acquire(semaphore chan<- struct{}) error {
	if err := cmp.Or(j.ctx.Err(), j.request.AcquireCPU(j.ctx)); err != nil {
		return err
	}
	select {
	case semaphore <- struct{}{}:
		return nil
	case <-j.ctx.Done():
		return j.ctx.Err()
	}
}

// pause gives up the processor until the next step. The key's slot is kept until the end of a day that is being read.
func (j *job) pause() {
	if j.turn != nil && j.turn.Stop() {
		<-j.reporter.turns
	}
	j.turn = nil
	if !j.isReading {
		j.request.ReleaseCPU()
	}
}

// groupBytes returns how much memory the job's groups may take now.
func (j *job) groupBytes() int {
	most := j.reporter.groupBytes
	return min(most, 4*most/int(max(1, j.reporter.summing.Load())))
}

func (j *job) newSpool() *spool { return &spool{Spool: j.reporter.disk.NewSpool(j.request.Key())} }

// scan calls visit with each row of some days.
func (j *job) scan(history History, days period, visit func(*quota.UsageRow) error) error {
	for _, day := range history.Days(days.from, days.until) {
		if err := j.scanDay(history, day, visit); err != nil {
			return err
		}
	}
	return nil
}

func (j *job) scanDay(history History, day quota.Instant, visit func(*quota.UsageRow) error) error {
	j.pause()
	if err := j.acquire(j.reporter.readers); err != nil {
		return err
	}
	j.isReading = true
	defer func() {
		j.isReading = false
		<-j.reporter.readers
	}()
	if err := j.step(); err != nil { // Opening the day's first file is work too.
		return err
	}
	for row, err := range history.Rows(j.ctx, day, day.Add(quota.Day)) {
		if err == nil {
			err = j.step()
		}
		if err == nil {
			err = visit(row)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
