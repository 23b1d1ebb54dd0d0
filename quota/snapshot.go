package quota

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/google/btree"

	"github.com/quorate/quorate/internal/codec"
	"github.com/quorate/quorate/quota/internal/base"
	"github.com/quorate/quorate/quota/internal/budgets"
	"github.com/quorate/quorate/quota/internal/budgets/journal"
	"github.com/quorate/quorate/quota/internal/compiled"
	"github.com/quorate/quorate/quota/internal/health"
	"github.com/quorate/quorate/quota/internal/ids"
	"github.com/quorate/quorate/quota/internal/limits"
	"github.com/quorate/quorate/quota/internal/named"
	"github.com/quorate/quorate/quota/internal/objects"
	"github.com/quorate/quorate/quota/internal/usage"
)

const limitsPerPage = 64

// format2Prefix begins each page, record and grant details of format 2. Nothing of format 1 begins with this byte, so
// records of both formats can share the table of ended ids.
const format2Prefix = 0xc1

func isFormat2(data []byte) bool { return len(data) > 0 && data[0] == format2Prefix }

// page is one part of a stored ledger. Exactly one field is set. The head comes first, and then the limits.
type page struct {
	Head    *head            `codec:"1"`
	Limits  []limits.Stored  `codec:"2"`
	Calls   *callPage        `codec:"3"`
	Runs    []*budgets.Run   `codec:"4"`
	Hints   *hintPage        `codec:"5"`
	Usage   []*UsageRow      `codec:"6"`
	Ended   *ids.Page        `codec:"7"`
	Journal []*journal.Row   `codec:"12"`
	History *budgets.History `codec:"13"`
	// Names is a page of the table of names. Where only a hash is wanted, NamesSum stands for all of those.
	Names    []byte `codec:"14"`
	NamesSum uint64 `codec:"15,fixed"`
	// UsageHistory takes the place of Usage once the policy tracks spend.
	UsageHistory *usage.Page `codec:"18"`
	// Objects and ObjectsSum are like Names and NamesSum, for the table of stored objects.
	Objects    []byte `codec:"19"`
	ObjectsSum uint64 `codec:"20,fixed"`
}

var pageCodec = codec.For[page]()

// head is the first page. Circuits, Latencies, LastGrants, Grants and the last three fields make up a health.Stored.
type head struct {
	Version          int              `codec:"1" msgpack:"version"`
	Index            uint64           `codec:"2" msgpack:"index"`
	Now              Instant          `codec:"3" msgpack:"now"`
	Policy           Policy           `codec:"4" msgpack:"policy"`
	Circuits         []health.Circuit `codec:"5" msgpack:"gates,omitempty"`
	Latencies        []health.Latency `codec:"6" msgpack:"latencies,omitempty"`
	LastGrants       []uint64         `codec:"7" msgpack:"last_grants,omitempty"`
	Grants           uint64           `codec:"8" msgpack:"grants,omitempty"`
	Pauses           []Pause          `codec:"9" msgpack:"pauses,omitempty"`
	AssumeLostGrants bool             `codec:"10" msgpack:"doubted,omitempty"`
	Basis            basis            `codec:"11" msgpack:"-"`
	Names            named.Head       `codec:"12" msgpack:"-"`
	ObjectSerial     uint64           `codec:"13" msgpack:"-"`
	LostJobs         []LostJob        `codec:"14" msgpack:"-"`

	ModelBreakers []health.StoredModelBreaker `codec:"20" msgpack:"-"`
	KeyBreakers   []health.StoredKeyBreaker   `codec:"21" msgpack:"-"`
	Reporters     []health.Reporter           `codec:"22" msgpack:"-"`
}

// callPage holds some open calls, and each of their distinct grant details once.
type callPage struct {
	Details []*grantDetails `codec:"1"`
	Calls   []storedCall    `codec:"2"`
}

type storedCall struct {
	Call    *call `codec:"1"`
	Details int   `codec:"2"` // a position in the page's Details
}

type hintPage struct {
	Table int    `codec:"1"` // a position in routing.Hints.Tables
	Rows  []byte `codec:"2"`
}

// Snapshot is a ledger at one index. It may be read while the ledger moves on.
type Snapshot struct {
	head    head
	limits  []limits.Stored
	calls   *btree.BTreeG[*call]
	ended   []ids.Page
	usage   *usage.Format1Table
	history usage.Snapshot
	budgets budgets.Snapshot
	names   named.Snapshot
	objects objects.Snapshot
	hints   []iter.Seq[[]byte] // the encoded pages of each table
}

// Rows counts what a snapshot has to write out one by one.
func (l *Ledger) Rows() int {
	return l.Open() + l.budgets.Runs.Len() + l.budgets.Journal.Len() + l.usage.Len() + l.hints.Len() +
		len(l.history.Manifest().Files)
}

// Snapshot returns the ledger's state. The snapshot shares calls, ids and the meters' histories with the ledger, so the
// cost of taking it grows only with the number of limits.
func (l *Ledger) Snapshot() *Snapshot {
	h := l.health.Snapshot()
	s := &Snapshot{
		head: head{
			Version: l.version, Index: l.index, Now: l.now, Policy: l.policy.Config, Basis: l.basis,
			Pauses: l.pauses.all, AssumeLostGrants: l.assumeLostGrants,
			Grants: h.Grants, Circuits: h.Circuits, Latencies: h.Latencies, LastGrants: h.LastGrants,
			ModelBreakers: h.Models, KeyBreakers: h.Keys, Reporters: h.Reporters,
		},
		limits: l.policy.Limits.Snapshot(), calls: l.calls.byAge.Clone(), ended: l.calls.ended.Snapshot(),
		usage: l.usage.Clone(), history: l.history.Snapshot(), budgets: l.budgets.Snapshot(),
	}
	s.names = l.names.Snapshot()
	s.head.Names = s.names.Head
	s.objects = l.objects.Snapshot()
	s.head.ObjectSerial, s.head.LostJobs = s.objects.Serial, l.lostJobs
	for _, table := range l.hints.Tables {
		s.hints = append(s.hints, table.Snapshot())
	}
	return s
}

// Version returns the ledger's version, which is the format of the pages.
func (s *Snapshot) Version() int { return s.head.Version }

// Pages yields the snapshot a page at a time. Equal ledgers give equal bytes. A page is valid until the next one.
func (s *Snapshot) Pages() iter.Seq[[]byte] { return s.pages(false) }

// PagesToHash is like Pages, but has only a checksum for each table that keeps one.
func (s *Snapshot) PagesToHash() iter.Seq[[]byte] { return s.pages(true) }

func (s *Snapshot) pages(sumsOnly bool) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		var buf []byte
		more := true
		emit := func(p page) bool {
			if more {
				buf = s.appendPage(buf[:0], &p)
				more = yield(buf)
			}
			return more
		}
		emit(page{Head: &s.head})
		slices.Chunk(s.limits, limitsPerPage)(func(all []limits.Stored) bool { return emit(page{Limits: all}) })
		base.Pages(s.calls)(func(calls []*call) bool { return emit(page{Calls: newCallPage(calls)}) })
		s.budgets.Runs(func(runs []*budgets.Run) bool { return emit(page{Runs: runs}) })
		for table, pages := range s.hints {
			pages(func(rows []byte) bool { return emit(page{Hints: &hintPage{Table: table, Rows: rows}}) })
		}
		s.usage.Pages(func(rows []*UsageRow) bool { return emit(page{Usage: rows}) })
		s.history.Pages(sumsOnly)(func(p *usage.Page) bool { return emit(page{UsageHistory: p}) })
		s.budgets.Journal(func(rows []*journal.Row) bool { return emit(page{Journal: rows}) })
		if s.budgets.History != nil {
			emit(page{History: s.budgets.History})
		}
		if sumsOnly && s.names.Len > 0 {
			emit(page{NamesSum: s.names.Sum})
		} else {
			s.names.Pages(func(rows []byte) bool { return emit(page{Names: rows}) })
		}
		if sumsOnly && s.objects.Len > 0 {
			emit(page{ObjectsSum: s.objects.Sum})
		} else {
			s.objects.Pages(func(rows []byte) bool { return emit(page{Objects: rows}) })
		}
		for i := range s.ended {
			emit(page{Ended: &s.ended[i]})
		}
	}
}

func (s *Snapshot) appendPage(buf []byte, p *page) []byte {
	if s.head.Version == FirstVersion {
		return p.appendFormat1(buf, s.head.Now)
	}
	return pageCodec.Append(append(buf, format2Prefix), p)
}

func newCallPage(calls []*call) *callPage {
	p := &callPage{Calls: make([]storedCall, 0, len(calls))}
	positions := map[string]int{}
	for _, c := range calls {
		position, known := positions[c.details.encoded]
		if !known {
			position = len(p.Details)
			positions[c.details.encoded] = position
			p.Details = append(p.Details, c.details)
		}
		p.Calls = append(p.Calls, storedCall{Call: c, Details: position})
	}
	return p
}

var (
	errDamagedHead   = errors.New("the ledger's head is damaged")
	errMisplacedPage = errors.New("a page of the ledger is out of place")
)

// Restore builds a ledger from the pages of a Snapshot. It checks all that later steps rely on, so bad bytes give an
// error now rather than a panic later. The caller must make sure that no page is missing at the end.
func Restore(pages iter.Seq2[[]byte, error]) (*Ledger, error) {
	r := restorer{ledger: New(), details: map[string]*grantDetails{}}
	for data, err := range pages {
		if err != nil {
			return nil, err
		}
		if err := r.addPage(data); err != nil {
			return nil, err
		}
	}
	if !r.hasFirstPages() {
		return nil, errors.New("the ledger lacks its first pages")
	}
	l := r.ledger
	l.names.Restore(l.policy, l.budgets.Profiles(l.policy), r.names)
	l.findAccounts()
	return l, nil
}

type restorer struct {
	ledger     *Ledger
	hasHead    bool
	limitsRead int
	names      named.Head
	// details interns the grant details that have been checked, by their encoding.
	details map[string]*grantDetails
}

func (r *restorer) limitsLeft() int     { return r.ledger.policy.Limits.Len() - r.limitsRead }
func (r *restorer) hasFirstPages() bool { return r.hasHead && r.limitsLeft() == 0 }

func (r *restorer) addPage(data []byte) (err error) {
	l := r.ledger
	var p page
	if isFormat2(data) {
		err = pageCodec.Decode(data[1:], &p)
	} else {
		p, err = readFormat1Page(data, l.now)
	}
	switch {
	case err != nil:
		return err
	case !r.hasHead && p.Head != nil:
		return r.addHead(p.Head)
	case len(p.Limits) > 0 && len(p.Limits) <= r.limitsLeft():
		return r.addLimits(p.Limits)
	case !r.hasFirstPages():
		return errMisplacedPage
	case p.Calls != nil:
		return r.addCalls(p.Calls)
	case p.Runs != nil:
		return l.budgets.Runs.Load(p.Runs)
	case p.Hints != nil && !base.Within(len(l.hints.Tables)-1, p.Hints.Table):
		return fmt.Errorf("this release knows no table %d of hints", p.Hints.Table)
	case p.Hints != nil:
		return l.hints.Tables[p.Hints.Table].Load(p.Hints.Rows)
	case p.Usage != nil:
		return l.usage.Load(p.Usage)
	case p.UsageHistory != nil:
		return l.history.Load(p.UsageHistory)
	case p.Journal != nil:
		return l.budgets.Journal.Load(p.Journal)
	case p.History != nil:
		return l.budgets.LoadHistory(p.History)
	case p.Names != nil:
		return l.names.Load(p.Names)
	case p.Objects != nil:
		return l.objects.Load(p.Objects)
	case p.Ended != nil:
		return l.calls.ended.Load(*p.Ended, r.checkEnded)
	default:
		return errMisplacedPage
	}
}

func (r *restorer) addHead(h *head) error {
	if err := cmp.Or(CheckVersion(h.Version), h.Policy.Validate()); err != nil {
		return err
	}
	r.hasHead, r.names = true, h.Names
	l := r.ledger
	l.version, l.basis = h.Version, h.Basis
	l.index, l.now = h.Index, h.Now
	l.assumeLostGrants, l.lostJobs = h.AssumeLostGrants, h.LostJobs
	l.objects.Restore(h.ObjectSerial)
	l.policy = compiled.Compile(h.Policy)
	l.pauses.set(h.Pauses)
	l.health.Advance(h.Now)
	l.health.SetPolicy(l.policy)
	validHealth := l.health.Restore(health.Stored{
		Grants: h.Grants, Circuits: h.Circuits, Latencies: h.Latencies, LastGrants: h.LastGrants,
		Models: h.ModelBreakers, Keys: h.KeyBreakers, Reporters: h.Reporters,
	})
	hasBadPause := slices.ContainsFunc(h.Pauses, func(p Pause) bool { return p.check() != nil })
	if !validHealth || hasBadPause || len(h.LostJobs) > maxLostJobs || !base.Within(base.EndOfTime, h.Now) {
		return errDamagedHead
	}
	return nil
}

func (r *restorer) addLimits(all []limits.Stored) error {
	for _, stored := range all {
		if err := r.ledger.policy.Limits.Restore(r.limitsRead, stored); err != nil {
			return err
		}
		r.limitsRead++
	}
	return nil
}

func (r *restorer) addCalls(p *callPage) (err error) {
	l := r.ledger
	for i, d := range p.Details {
		p.Details[i], err = r.sharedDetails(d.encode().encoded)
		if err != nil {
			return err
		}
	}
	for _, stored := range p.Calls {
		c := stored.Call
		isValid := c != nil && c.isOpen() && c.valid(true) && c.Priority.Weight() > 0
		if !isValid || l.calls.open[c.ID] != nil || !base.Within(len(p.Details)-1, stored.Details) {
			return errDamagedCall
		}
		for _, claim := range c.Claims {
			if !l.policy.Limits.RestoreClaim(claim, c.State != Reserved && !c.keepsHeld(claim)) {
				return fmt.Errorf("a claim of the open call %q is damaged", c.ID)
			}
		}
		c.details = p.Details[stored.Details]
		l.policy.Limits.CountSlots(c.Claims, c.Profile, 1)
		l.calls.put(c)
	}
	return nil
}

func (r *restorer) checkEnded(record ids.Record) error {
	if c, err := decodeEnded(record); err != nil || c.isOpen() || Instant(record.Since) > r.ledger.now {
		return errDamagedCall
	}
	if record.Shared == "" {
		return nil
	}
	_, err := r.sharedDetails(record.Shared)
	return err
}

func (r *restorer) sharedDetails(encoded string) (d *grantDetails, err error) {
	if r.details[encoded] == nil {
		r.details[encoded], err = decodeDetails(encoded)
	}
	return r.details[encoded], err
}
