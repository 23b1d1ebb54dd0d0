package node

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/cluster"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/node/admission"
	"github.com/quorate/quorate/node/history"
	"github.com/quorate/quorate/node/identity"
	"github.com/quorate/quorate/node/inflight"
	"github.com/quorate/quorate/policy"
	"github.com/quorate/quorate/quota"
)

// Config says how to run a node.
type Config struct {
	Cluster cluster.Config
	// Seed is the node's policy file, or nil. It becomes the policy of a cluster that has none, and replaces the file
	// that this node last started with if that file is still in force.
	Seed *policy.File
	// RereadSeed, if set, reads the policy file from disk again, so that fixing the file clears its alarm.
	RereadSeed func() ([]byte, error)
	// AdminKey is the built-in admin's secret. If it is empty, keys are off and every caller is an admin.
	AdminKey string
	// MaxVersion, unless it is 0, keeps the ledger from rising beyond that version, so that an upgrade can be undone.
	MaxVersion int
	// Inflight counts the memory of waiting calls that other nodes forward to this one. Nil means the default limits.
	Inflight *inflight.Limits
	Logger   *slog.Logger
}

// Service is one running node. Its methods cover life cycle and status, and its fields serve requests. All are safe for
// concurrent use.
type Service struct {
	Auth      *Authenticator   // maps keys to callers
	Calls     *Submitter       // reserve, start, extend, settle and release
	Reads     *Reader          // stale, cached and linearizable reads
	Queries   *Queries         // reads that respect what a key may see
	Admin     *Admin           // operators' commands, keys and members
	Policies  *Policies        // the policy and its versions
	Budgets   *Budgets         // the budgets of names
	Objects   *Objects         // the owners of what providers store
	Jobs      *Jobs            // the holds of batches and background responses
	Prices    *Prices          // reading and replacing the price catalog
	History   *history.Archive // the files of the history of usage
	Alerts    Alerts           // the outcomes of sending alerts
	Unsettled UnsettledStore   // the gateway's settles that await a restart
	Inflight  *inflight.Limits // bounds on the memory, sockets and CPU of requests
	TempDir   string           // for requests' temporary files; it may be the only folder that can be written

	OnApplied   Hook[Applied]
	OnDequeued  Hook[Dequeued]
	OnSubmitted Hook[Submission]

	cluster    *cluster.Node
	leader     *leaderClient
	policyFile *policyFile // nil if the node has no policy file
	upgrader   *upgrader

	drain, stop context.CancelFunc
	tasks       sync.WaitGroup
}

// Open starts a node. It returns without waiting for a leader.
func Open(cfg Config) (*Service, error) {
	log := cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	cfg.Cluster.Logger = cmp.Or(cfg.Cluster.Logger, log)
	cfg.Cluster.Supports = min(cmp.Or(cfg.MaxVersion, quota.NewestVersion), quota.NewestVersion)

	s := &Service{Inflight: cmp.Or(cfg.Inflight, inflight.New(0, log)), TempDir: cfg.Cluster.DataDir}
	running, stop := context.WithCancel(context.Background())
	draining, drain := context.WithCancel(running)
	s.stop, s.drain = stop, drain

	machine := fsm.New()
	s.leader = &leaderClient{machine: machine, draining: draining}
	machine.Observe(func(entry fsm.Effects) { s.OnApplied.notify(Applied{entry, s.leader.isLocalIn(entry.Term)}) })
	s.History = history.New(cfg.Cluster.DataDir, cfg.Cluster.Name, machine, log)
	cfg.Cluster.Files = s.History
	var err error
	s.cluster, err = cluster.Open(cfg.Cluster, machine, s.lead)
	if err != nil {
		stop()
		return nil, err
	}
	s.leader.cluster = s.cluster
	s.History.Connect(s.cluster, s.leader.seal)

	s.Reads = &Reader{cluster: s.cluster, machine: machine}
	tokens := identity.NewVerifier(running, func() time.Time { return machine.Now().Time() }, log)
	s.Auth = &Authenticator{reads: s.Reads, tokens: tokens, clusterSecrets: cfg.Cluster.Secrets}
	if cfg.AdminKey != "" {
		s.Auth.adminHash = hashOf(cfg.AdminKey)
	}
	s.Queries = &Queries{history: s.History, reads: s.Reads, leader: s.leader}
	s.Admin = &Admin{history: s.History, leader: s.leader, reads: s.Reads, log: log}
	s.Calls = &Submitter{
		leader: s.leader, reads: s.Reads, admin: s.Admin, submitted: &s.OnSubmitted,
		shedder: &loadShedder{leader: s.leader, reads: s.Reads}, orphans: newOrphanQueue(s.leader, &s.OnSubmitted),
	}
	s.Policies = &Policies{leader: s.leader, reads: s.Reads, log: log, keysAreOn: s.Auth.KeysAreOn()}
	s.Budgets = newBudgets(s.Reads, s.Admin)
	s.Objects = &Objects{leader: s.leader, reads: s.Reads}
	s.Jobs = &Jobs{calls: s.Calls, reads: s.Reads}
	s.Prices = &Prices{reads: s.Reads, admin: s.Admin}
	s.Alerts = Alerts{s.leader}
	s.Unsettled = UnsettledStore{s.cluster}
	s.upgrader = &upgrader{leader: s.leader, reads: s.Reads, admin: s.Admin, log: log}
	if cfg.Seed != nil {
		s.Policies.seed = cfg.Seed.Policy
		s.policyFile = &policyFile{
			leader: s.leader, reads: s.Reads, log: log,
			nodeName: cfg.Cluster.Name, file: cfg.Seed, reread: cfg.RereadSeed, compared: make(chan struct{}),
		}
		s.Reads.policyFileCompared = s.policyFile.compared
		s.tasks.Go(func() { s.policyFile.run(running) })
	}
	s.tasks.Go(func() { s.Calls.orphans.run(running) })
	s.tasks.Go(func() { s.upgrader.run(running) })
	s.tasks.Go(func() { s.History.Run(running, s.Leads) })
	s.tasks.Go(func() { logEvents(running, machine, s.Leads, log) })
	s.tasks.Go(func() {
		<-draining.Done()
		s.cluster.Drain(running)
	})
	return s, nil
}

// lead is called by the cluster when this node has won a term.
func (s *Service) lead(term *cluster.Term) cluster.Leader {
	return s.leader.useLocal(admission.NewLeader(term, s.leader.machine, admission.Config{
		SupportedVersion: term.Supported,
		HoldMemory:       s.Inflight.Hold,
		OnDequeued:       func(priority quota.Priority, calls int) { s.OnDequeued.notify(Dequeued{priority, calls}) },
	}))
}

// Ready returns nil if this node can get a commit, a policy is in force, and the node is not about to stop.
// A node that is joining must also have fetched the history.
func (s *Service) Ready(ctx context.Context) error {
	if s.Draining() {
		return errStopping
	}
	if err := s.Reads.barrier(ctx); err != nil {
		return err
	}
	return s.History.CheckJoined()
}

// Drain prepares the node to stop. The node stops being ready, hands over leadership, and turns away new reserves and
// queued requests, so that their callers try another node. Granted calls can still be settled.
func (s *Service) Drain() { s.drain() }

// Draining reports whether Drain or Close has been called.
func (s *Service) Draining() bool { return s.leader.draining.Err() != nil }

// Close stops the node, after handing over leadership if it leads.
func (s *Service) Close() error {
	s.stop()
	s.tasks.Wait()
	return s.cluster.Close()
}

// Done is closed when a fault has stopped the node.
func (s *Service) Done() <-chan struct{} { return s.cluster.Done() }

// Err returns the fault that has stopped the node, or nil.
func (s *Service) Err() error { return s.cluster.Err() }

// SetTimer reports the duration of each commit and fsync to t, replacing any earlier timer.
func (s *Service) SetTimer(t cluster.Timer) { s.cluster.SetTimer(t) }

// Leads reports whether this node is the leader.
func (s *Service) Leads() bool { return s.leader.isLocal() }

// Diverged counts the members whose state hash differs from this node's.
func (s *Service) Diverged() int { return s.cluster.Diverged() }

// Cluster returns this node's view of the cluster, with its alarms. It asks no other node.
func (s *Service) Cluster() cluster.Status {
	status := s.cluster.Status()
	status.Alarms = slices.Concat(status.Alarms,
		s.upgrader.alarm.list(), s.Prices.alarms(), s.History.Alarms(), s.Auth.alarms())
	s.Reads.Stale(func(state *fsm.State) {
		if state.HasPolicy() {
			status.Began = state.CreatedAt().Time()
		}
		status.Alarms = append(status.Alarms, excessAlarms(Excesses(state))...)
		status.Alarms = append(status.Alarms, jobAlarms(state.Ledger)...)
		status.Alarms = append(status.Alarms, alertAlarms(state.Alerts(), status.Members)...)
	})
	if s.policyFile != nil {
		status.Alarms = append(status.Alarms, s.policyFile.alarm.list()...)
	}
	return status
}

// alarm is a message about a fault that needs an operator. A background task sets it, and any goroutine may read it.
type alarm struct{ text atomic.Pointer[string] }

func (a *alarm) raise(text string) { a.text.Store(&text) }
func (a *alarm) clear()            { a.text.Store(nil) }
func (a *alarm) isRaised() bool    { return a.text.Load() != nil }

func (a *alarm) list() []string {
	if text := a.text.Load(); text != nil {
		return []string{*text}
	}
	return nil
}

// Excesses lists the working keys that have reported more usage than their calls could have had.
func Excesses(state *fsm.State) []quota.Excess {
	hasEnded := func(e quota.Excess) bool { return !state.Keys().Accepts(e.Key, state.Ledger.Now()) }
	return slices.DeleteFunc(state.Ledger.Excesses(), hasEnded)
}

func excessAlarms(excesses []quota.Excess) (alarms []string) {
	const maxNamedKeys = 10
	for _, e := range excesses[:min(len(excesses), maxNamedKeys)] {
		remedy := "run: quorate keys revoke " + e.Key
		if strings.HasPrefix(e.Key, fsm.TokenIDPrefix) {
			remedy = "have the issuer bar its holder, whose subject is in the nodes' logs"
		}
		alarms = append(alarms, fmt.Sprintf(
			"the key %s of agent %q has reported %d tokens and $%s beyond what its calls could have used, which count "+
				"against that key and not against others; if they are real, add them with quorate adjust, and if not, %s",
			e.Key, e.Agent, e.Tokens, e.Cost, remedy))
	}
	if len(excesses) > maxNamedKeys {
		alarms = append(alarms, fmt.Sprintf("%d more keys have reported excess usage", len(excesses)-maxNamedKeys))
	}
	return alarms
}
