// Package named keeps the budgets of names. A budget in the policy is a template for every value of one label, and this
// package has a small row for each such name that has used something.
//
// A call holds its amounts while it is open, in Holds, and is charged to the rows when it ends. So a row needs no
// history of refunds. Periods turn as a row is read. A change of policy touches no row: rows count money whether or not
// a budget limits it, and only a row that equals a fresh one is dropped.
//
// The ledger calls Advance for each log entry, and SetPolicy for each policy. For a reserve it calls AccountsOf, checks
// each Standing and HasRoom, and then calls Charge at the call's grant, start and end.
package named

import (
	"errors"
	"iter"
	"slices"
	"strings"

	"github.com/google/btree"

	"github.com/quorate/quorate/internal/cowmap"
	"github.com/quorate/quorate/internal/keyshare"
	"github.com/quorate/quorate/quota/internal/base"
	"github.com/quorate/quorate/quota/internal/compiled"
	"github.com/quorate/quorate/quota/internal/config"
)

const (
	// A row counts once towards the table's size for each bytesPerUnit that it has begun. A usual row has half that.
	bytesPerUnit = 256
	// reviewsPerEntry bounds the rows that one log entry may drop, so that the end of a month stalls nothing.
	reviewsPerEntry = 500
)

// Caps bound the table. They decide what Apply returns, so changing one needs a new ledger version.
type Caps struct {
	// Names bounds the names under a budget, and Runs the runs. Unbudgeted bounds each of the two without a budget.
	Names, Runs, Unbudgeted int
}

// The classes of rows, each of which has its own cap.
const (
	budgetedNames = iota
	budgetedRuns
	unbudgetedNames
	unbudgetedRuns
	classes
)

// Table holds the rows of all names.
type Table struct {
	Caps Caps
	reader
	byDue *btree.BTreeG[dueRow]
	sizes [classes]keyshare.Tally
	// nextTurn is the first end of any label's period.
	nextTurn base.Instant
	nextRun  uint64 // see Head

	// These save allocations, and hold nothing between calls.
	scratch  []byte
	encoding row
	opened   []openRow
}

type dueRow struct {
	due      base.Instant
	position uint64 // saves comparing the keys
	key      string
}

// indexed is what the table's indexes have for one row.
type indexed struct {
	due         base.Instant
	agentKey    string
	class, size int
}

func indexOf(key string, valueBytes int, r *row) indexed {
	label, _ := splitKey(key)
	return indexed{r.Due, r.Key, classOf(label, r.Unbudgeted), 1 + (len(key)+valueBytes)/bytesPerUnit}
}

func classOf(label string, unbudgeted bool) int {
	switch {
	case !unbudgeted && label == base.RunLabel:
		return budgetedRuns
	case !unbudgeted:
		return budgetedNames
	case label == base.RunLabel:
		return unbudgetedRuns
	default:
		return unbudgetedNames
	}
}

// New returns an empty table, which must not be used before SetPolicy or Restore. The caller keeps holds up to date.
func New(holds Holds) *Table {
	byDue := base.NewTree(func(a, b dueRow) bool {
		return a.due < b.due || a.due == b.due && (a.position < b.position || a.position == b.position && a.key < b.key)
	})
	return &Table{
		Caps:   Caps{Names: 2_000_000, Runs: 200_000, Unbudgeted: 200_000},
		reader: reader{rows: cowmap.New(), holds: holds},
		byDue:  byDue, nextTurn: base.EndOfTime,
	}
}

// SetPolicy puts a policy in force. It needs a calendar for each of the policy's zones.
func (t *Table) SetPolicy(policy *compiled.Policy, profiles Profiles, now base.Instant, calendars []base.Calendar) {
	labels := t.labels.after(policy, t.rows, now).turned(policy, now, calendars)
	t.Restore(policy, profiles, Head{Labels: labels, NextRun: 1})
}

// Restore is SetPolicy for a table from a snapshot.
func (t *Table) Restore(policy *compiled.Policy, profiles Profiles, head Head) {
	t.policy, t.profiles = policy, profiles
	t.labels, t.nextRun = head.Labels, head.NextRun
	t.nextTurn = t.labels.firstEnd()
}

// Advance turns the periods that have ended, and drops some of the rows that no longer differ from fresh ones.
func (t *Table) Advance(now base.Instant, calendars []base.Calendar) {
	if now >= t.nextTurn && len(t.labels) > 0 {
		t.labels = t.labels.turned(t.policy, now, calendars)
		t.nextTurn = t.labels.firstEnd()
	}
	if t.nextRun != 0 {
		t.reviewRuns(now)
	}
	for range reviewsPerEntry {
		first, ok := t.byDue.Min()
		if !ok || first.due > now {
			return
		}
		t.review(first.key, now)
	}
}

// reviewRuns goes on with the review of all runs that follows a change of policy, so that a shorter run_ttl makes room.
func (t *Table) reviewRuns(now base.Instant) {
	var keys []string
	from := t.nextRun
	t.nextRun = 0
	for key := range t.rows.GroupFrom(base.RunLabel, from) {
		if len(keys) == reviewsPerEntry {
			t.nextRun = max(from+1, cowmap.Position(key))
			break
		}
		keys = append(keys, key)
	}
	for _, key := range keys {
		t.review(key, now)
	}
}

// review drops a row that equals a fresh one, or sets when it is due next.
func (t *Table) review(key string, now base.Instant) {
	r := t.stored(key)
	label, name := splitKey(key)
	r.Due = t.neededUntil(&r, label, name, now)
	if reserveEnd := r.At.Add(defaultRunTTL); label == base.RunLabel && r.EndsAt == 0 && r.Due <= now {
		// The run has ended, but would go on if its run_ttl were raised. Keep it for that while there is room.
		if r.Unbudgeted || t.sizes[unbudgetedRuns].Fits(r.Key, r.stored.size, t.Caps.Unbudgeted) {
			r.Due, r.Unbudgeted = reserveEnd, true
		}
	}
	if r.Due > now {
		t.put(key, &r)
		return
	}
	t.drop(key, &r)
}

func (t *Table) drop(key string, r *row) {
	t.rows.Delete(key)
	t.reindex(key, r.stored, indexed{})
}

// neededUntil returns when a row will equal a fresh one, unless it changes. It may return an earlier time to ask again.
func (t *Table) neededUntil(r *row, label, name string, now base.Instant) base.Instant {
	switch {
	case label == creditGroup:
		return r.At.Add(creditKeep)
	case label == excessGroup:
		_, isNeeded := t.rows.Get(name[:strings.LastIndexByte(name, 0)]) // That is the key of the name's own row.
		if !isNeeded {
			return now
		}
		return now.Add(base.Day)
	case label == base.RunLabel && r.EndsAt != 0:
		return r.EndsAt
	case label == base.RunLabel:
		parts, runEnd := t.runEnds(r, name, now)
		return slices.Max(append(parts, runEnd))
	}

	state, limits := t.labels.of(label), r.limits(t.policy.Budget(label))
	// A name that has been reset must not take over the settings that it had under a former label again.
	if r.Plan != "" || len(r.Own) > 0 || r.KeepsTotals || r.SetAt != 0 && len(state.Formers) > 0 {
		return base.EndOfTime
	}
	var until base.Instant
	for i := range kinds {
		switch k := &kinds[i]; {
		case k.isTotal && (r.Credit[i] > 0 || r.Used[i] > 0 && limits[i] != config.Unlimited):
			return base.EndOfTime
		case k.isBucket && r.Used[i] > 0 && limits[i] > 0:
			until = max(until, r.At.Add(Balance{Limit: limits[i]}.timeToRefill(r.Used[i], k)))
		}
	}
	if r.At >= state.Periods.firstStart() { // The row was used this week or this month.
		until = max(until, state.Periods.lastEnd(), now+1)
	}
	return until
}

// save stores a name's row, which has been loaded and changed.
func (t *Table) save(label, name string, r *row, now base.Instant) {
	r.Due = max(now+1, t.neededUntil(r, label, name, now))
	if label == base.RunLabel && r.stored.due > now && !r.Unbudgeted && r.stored.class == budgetedRuns {
		r.Due = min(r.Due, r.stored.due) // A review that comes early does no harm, and the index can stay as it is.
	}
	t.put(rowKey(label, name), r)
	if r.replacesFormer && !r.Unbudgeted {
		t.dropFormers(label, name)
	}
}

// dropFormers drops the rows that a name has taken over, unless another budget may need them.
func (t *Table) dropFormers(label, name string) {
	for _, word := range t.labels.of(label).Formers {
		needsIt := func(b *compiled.Budget) bool {
			return b.Label == word || b.Label != label && slices.Contains(t.labels.of(b.Label).Formers, word)
		}
		key := rowKey(word, name)
		former := t.stored(key)
		if former.stored.size > 0 && t.policy.Budget(label) != nil && !slices.ContainsFunc(t.policy.Budgets, needsIt) {
			t.drop(key, &former)
		}
	}
}

func (t *Table) put(key string, r *row) {
	t.encoding = *r
	t.scratch = rowCodec.Append(t.scratch[:0], &t.encoding)
	t.rows.Put(key, string(t.scratch))
	t.reindex(key, r.stored, indexOf(key, len(t.scratch), r))
}

func (t *Table) reindex(key string, before, after indexed) {
	if before == after {
		return
	}
	t.sizes[before.class].Add(before.agentKey, -before.size)
	t.sizes[after.class].Add(after.agentKey, after.size)
	if before.due == after.due {
		return
	}
	position := cowmap.Position(key)
	if before.size > 0 {
		t.byDue.Delete(dueRow{before.due, position, key})
	}
	if after.size > 0 && after.due < base.EndOfTime {
		t.byDue.ReplaceOrInsert(dueRow{after.due, position, strings.Clone(key)})
	}
}

// PeriodOf returns the period that a kind of limit is counting for the names of a label.
func (t *Table) PeriodOf(label string, limit base.Kind) base.Period {
	if k := &kinds[positionOf(limit)]; k.isCalendar {
		return t.labels.of(label).Periods[k.calendar]
	}
	return base.Period{Until: base.EndOfTime}
}

// HasRoom reports whether an agent key, which may be empty, may add so many names with a budget to a label.
func (t *Table) HasRoom(label, key string, names int) bool {
	return t.sizes[classOf(label, false)].Fits(key, names, t.CapOf(label))
}

// CapOf returns the cap that counts a label's names with a budget.
func (t *Table) CapOf(label string) int {
	if label == base.RunLabel {
		return t.Caps.Runs
	}
	return t.Caps.Names
}

// SizeOf returns how much of that cap an agent key has.
func (t *Table) SizeOf(label, key string) int { return t.sizes[classOf(label, false)].Of(key) }

// Head is a table's state apart from its rows.
type Head struct {
	Labels []Label `codec:"1"`
	// NextRun is the cowmap.Position from which runs have not been reviewed under the policy in force, or 0.
	NextRun uint64 `codec:"2"`
}

// Snapshot is a table's state at one instant. It may be read while the table moves on.
type Snapshot struct {
	Head Head
	// Pages yields the rows for Load. There are none if Len is 0, and Sum is a checksum of them.
	Pages iter.Seq[[]byte]
	Len   int
	Sum   uint64
}

// Snapshot returns the table's state in constant time.
func (t *Table) Snapshot() Snapshot {
	rows := t.rows.Clone()
	return Snapshot{Head: Head{t.labels, t.nextRun}, Pages: rows.Pages, Len: rows.Len(), Sum: rows.Sum()}
}

var errDamaged = errors.New("a page of budgets is damaged")

// Load checks and adds a page of a snapshot.
func (t *Table) Load(page []byte) error {
	return t.rows.Load(page, func(key, value string) error {
		r, err := decode(key, value)
		label, name := splitKey(key)
		isMalformed := name == "" || label == excessGroup && strings.Count(name, "\x00") < 2
		if err != nil || !r.valid() || r.Due == 0 || isMalformed {
			return errDamaged
		}
		t.reindex(key, indexed{}, r.stored)
		return nil
	})
}
