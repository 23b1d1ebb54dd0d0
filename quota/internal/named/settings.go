package named

import (
	"errors"

	"github.com/quorate/quorate/quota/internal/base"
	"github.com/quorate/quorate/quota/internal/config"
)

// creditKeep is how long the id of a credit is remembered.
const creditKeep = 400 * base.Day

// The errors of Set and Credit.
var (
	ErrFull        = errors.New("the table of names is full")
	ErrOtherCredit = errors.New("the id belongs to another credit")
	ErrOutOfRange  = errors.New("the credits would add up to less than nothing, or to more than any limit")
)

// Set gives a name a plan and limits of its own, in place of any that it had. It keeps what the name has used.
func (t *Table) Set(label, name, plan string, own []config.BudgetLimit, now base.Instant) error {
	r := t.load(label, name, now)
	isReset := plan == "" && len(own) == 0
	if isReset && r.Plan == "" && len(r.Own) == 0 {
		return nil
	}
	if r.isNew() && !isReset && !t.HasRoom(label, "", 1) {
		return ErrFull
	}
	r.Plan, r.Own, r.SetAt = plan, own, now
	t.saveChange(label, name, &r, now)
	return nil
}

// Credit raises one limit of a name until its period ends. It does nothing, and reports that, for an id that the name
// has had before.
func (t *Table) Credit(
	label, name, id string, limit base.Kind, amount int64, now base.Instant,
) (isRepeat bool, err error) {
	i, idKey := positionOf(limit), creditKey(label, name, id)
	// The record has the amount as Used, or as Credit if it is positive, because no count may be negative.
	record := row{At: now, Due: now.Add(creditKeep)}
	record.Credit[i], record.Used[i] = max(0, amount), max(0, -amount)
	if earlier, found := t.earlierCredit(label, name, id); found {
		if earlier.Credit != record.Credit || earlier.Used != record.Used {
			return false, ErrOtherCredit
		}
		return true, nil
	}

	r := t.load(label, name, now)
	r.Credit[i] += amount
	r.SetAt = now
	isFull := !t.HasRoom(creditGroup, "", 1) || r.isNew() && !t.HasRoom(label, "", 1)
	switch {
	case !base.Within(int64(base.MaxMoney), r.Credit[i]):
		return false, ErrOutOfRange
	case amount > 0 && isFull: // A mistake can be taken back however full the table is.
		return false, ErrFull
	}
	t.put(idKey, &record)
	t.saveChange(label, name, &r, now)
	return false, nil
}

// HasCredit reports whether a name has had a credit with this id.
func (t *Table) HasCredit(label, name, id string) bool {
	_, found := t.earlierCredit(label, name, id)
	return found
}

func creditKey(label, name, id string) string {
	return rowKey(creditGroup, rowKey(rowKey(label, name), id))
}

func (t *Table) earlierCredit(label, name, id string) (record row, found bool) {
	for _, word := range append([]string{label}, t.labels.of(label).Formers...) {
		record = t.stored(creditKey(word, name, id))
		if record.stored.size > 0 {
			return record, true
		}
	}
	return record, false
}

func (t *Table) saveChange(label, name string, r *row, now base.Instant) {
	r.Unbudgeted = false
	if label == base.RunLabel {
		r.ActiveAt = now
	}
	t.save(label, name, r, now)
}
