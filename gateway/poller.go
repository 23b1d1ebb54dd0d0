package gateway

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/quorate/quorate/quota"
)

const (
	// pollWorkers bounds the jobs that one node polls or settles at once on schedule, and extraWorkers those that it does
	// for callers. They are apart so that no caller can hold up the schedule.
	pollWorkers  = 8
	extraWorkers = 4
	// The pause between two polls of a job grows from one interval to slowestPoll intervals, and after errors to
	// slowestRetry.
	slowestPoll  = 12
	slowestRetry = 120
)

// poller settles the jobs that have ended, whether or not their callers return. It looks at every job while its node
// leads, and on any node at one that it is asked to. All that it needs is in the ledger, and only a job's first settle
// counts, so a new leader simply begins anew.
type poller struct {
	gateway  *Gateway
	interval time.Duration
	workers  *semaphore.Weighted
	extra    *semaphore.Weighted
	ctx      context.Context
	cancel   context.CancelFunc
	tasks    sync.WaitGroup

	mu        sync.Mutex
	schedules map[string]*pollSchedule // The keys are the ids of jobs.
}

type pollSchedule struct {
	due   time.Time
	pause time.Duration
	// misses counts the polls in a row at which the provider did not have the job or its results.
	misses int
	// running is closed when the poll under way ends. It is nil between polls.
	running chan struct{}
}

func newPoller(g *Gateway) *poller {
	p := &poller{
		gateway: g, interval: g.cfg.PollInterval, workers: semaphore.NewWeighted(pollWorkers),
		extra: semaphore.NewWeighted(extraWorkers), schedules: map[string]*pollSchedule{},
	}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.tasks.Go(func() {
		for sleep(p.ctx, p.interval) {
			p.pollDue()
		}
	})
	return p
}

// pollDue starts a poll of each job that is due, oldest first, as workers become free.
func (p *poller) pollDue() {
	var jobs []*quota.Job
	if p.gateway.node.Leads() {
		jobs = p.gateway.node.Jobs.Open()
	}
	for _, job := range p.keepDue(jobs) {
		if p.workers.Acquire(p.ctx, 1) != nil {
			return
		}
		if _, started := p.start(job, true); !started {
			p.workers.Release(1)
		}
	}
}

// keepDue returns those of the open jobs that are due, and drops the schedules of all others that are not running.
func (p *poller) keepDue(open []*quota.Job) (due []*quota.Job) {
	p.mu.Lock()
	defer p.mu.Unlock()
	isOpen := make(map[string]bool, len(open))
	for _, job := range open {
		isOpen[job.ID] = true
		if s := p.schedules[job.ID]; s == nil || s.running == nil && !time.Now().Before(s.due) {
			due = append(due, job)
		}
	}
	for id, s := range p.schedules {
		if !isOpen[id] && s.running == nil {
			delete(p.schedules, id)
		}
	}
	return due
}

// pollNow polls a job out of turn, unless a poll of it is under way. The channel is closed when either has ended.
func (p *poller) pollNow(job *quota.Job) <-chan struct{} {
	done, _ := p.start(job, false)
	return done
}

// start begins a poll, unless one is under way. A poll that is scheduled comes with a worker, which it releases.
func (p *poller) start(job *quota.Job, isScheduled bool) (done <-chan struct{}, started bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.schedules[job.ID]
	switch {
	case p.ctx.Err() != nil:
		return p.ctx.Done(), false
	case s == nil:
		s = &pollSchedule{pause: p.interval}
		p.schedules[job.ID] = s
	case s.running != nil:
		return s.running, false
	}
	s.running = make(chan struct{})
	lastChance := isScheduled && s.misses >= maxMisses
	p.tasks.Go(func() {
		var err error
		workers := p.extra
		if isScheduled {
			workers = p.workers
		}
		if isScheduled || workers.Acquire(p.ctx, 1) == nil {
			err = p.gateway.trackJob(job).poll(p.ctx, lastChance)
			workers.Release(1)
		}
		p.finish(job, s, isScheduled, err)
	})
	return s.running, true
}

// finish ends a poll. If that was scheduled, it schedules the next.
func (p *poller) finish(job *quota.Job, s *pollSchedule, wasScheduled bool, err error) {
	if err != nil && p.ctx.Err() == nil {
		p.gateway.cfg.Logger.Warn("cannot poll a job, whose money stays held", "kind", job.Kind, "id", job.ObjectID,
			"reservation", job.ID, "agent", job.Owner.Agent, "target", job.Target.Name, "error", err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	close(s.running)
	s.running = nil
	if !wasScheduled {
		return
	}
	s.misses++
	if !isMissing(err) {
		s.misses = 0
	}
	s.due = time.Now().Add(s.pause - p.interval) // The poller sleeps for one interval anyway.
	if err == nil {
		s.pause = min(s.pause+s.pause/4, slowestPoll*p.interval)
	} else {
		s.pause = min(2*s.pause, slowestRetry*p.interval)
	}
}

// close abandons the polls under way, which the next leader repeats.
func (p *poller) close() {
	p.mu.Lock()
	p.cancel()
	p.mu.Unlock()
	p.tasks.Wait()
}
