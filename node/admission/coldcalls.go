package admission

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/quorate/quorate/quota"
	"github.com/quorate/quorate/reallocation"
)

// longWait is the shortest Request.Wait whose timeout tells the caller to retry at once. A shorter one would poll.
const longWait = 10 * quota.Second

// coldCalls keeps cold calls, whose prompts are not cached, from starving behind warm calls, whose prompts are. It
// saves room for them, and lets a retry keep its place in the queue. A new leader starts with nothing saved.
type coldCalls struct {
	savings *reallocation.Savings[quota.LimitID, quota.Priority]
	ages    *reallocation.KeptAges
}

// newColdCalls publishes the saved room in pending.Kept, so that forecasts do not give it to other calls.
func newColdCalls(pending *quota.Pending) coldCalls {
	pending.Kept = map[quota.LimitID]quota.KeptRoom{}
	publish := func(id quota.LimitID, kept reallocation.Kept[quota.Priority]) {
		if kept.Priority == "" {
			delete(pending.Kept, id)
		} else {
			pending.Kept[id] = quota.KeptRoom(kept)
		}
	}
	return coldCalls{savings: reallocation.NewSavings(publish), ages: reallocation.NewKeptAges(quota.MaxWaiters)}
}

func isShort(need quota.Need) bool { return need.Short }

// noteBlocked saves room for a class that could not be served. The first class to ask in a round gets the savings.
func (c coldCalls) noteBlocked(class *queueClass, round uint64, v view) {
	now := v.now.Time()
	if class.head.Class == quota.Warm || !c.savings.Needed(now) {
		return
	}
	for needs := range byTarget(class.head.Needs) {
		targetHasRoom := !slices.ContainsFunc(needs, isShort)
		for _, need := range needs {
			isKeptOut := slices.ContainsFunc(class.shortOf, func(n quota.Need) bool { return n.LimitID == need.LimitID })
			if need.Divisible && isKeptOut && (need.Short || targetHasRoom) {
				c.savings.SaveFor(need.LimitID, class.waiters, class.key.priority, need.Amount+need.Margin, round, now)
			} else {
				c.savings.Renew(need.LimitID, class.waiters, now)
			}
		}
	}
}

func (c coldCalls) noteGrant(call quota.Assessment, v view) {
	if call.Class == quota.Warm {
		c.savings.NoteWarmGrant(v.now.Time())
	}
	for _, need := range call.Needs {
		if need.Target == call.Choice { // What a warm call only holds for a moment earns the cold ones nothing.
			c.savings.Granted(need.LimitID, call.Priority, call.Class == quota.Warm, need.Amount-need.Returned)
		}
	}
}

// hasSavedUp reports whether a class's first waiter has room on a target where its savings cover what it needs.
func (c coldCalls) hasSavedUp(class *queueClass) bool {
	if c.savings.Len() == 0 {
		return false
	}
	isCovered := func(need quota.Need) bool { return c.savings.Covers(need.LimitID, class.waiters, need.Amount) }
	for needs := range byTarget(class.head.Needs) {
		if !slices.ContainsFunc(needs, isShort) && slices.ContainsFunc(needs, isCovered) {
			return true
		}
	}
	return false
}

// retryIdentity returns a hash, never 0, that recognizes a retry of a call even under a new reservation id.
func retryIdentity(r *quota.Request) uint64 {
	var prompt uint64
	if r.Prompt != nil && len(r.Prompt.Prefixes) > 0 {
		prompt = r.Prompt.Prefixes[len(r.Prompt.Prefixes)-1].Hash
	} else if r.InputTokens != nil {
		prompt = uint64(*r.InputTokens)
	}
	return cmp.Or(xxhash.Sum64String(r.Agent+"\x00"+r.Route+"\x00"+r.Session)^prompt, 1)
}

// keepRoom holds room for the retry of a waiter that is timing out, if it is the first of a class of cold calls and
// noteTimeout will tell its caller to retry at once.
func (c coldCalls) keepRoom(w *waiter, v view) {
	class := w.class
	isFirstCold := class.key.cache == quota.Cold && class.key.writer == nil && class.waiters.Head() == w
	if !isFirstCold || w.callers[0].Wait < longWait {
		return
	}
	identity := retryIdentity(w.batch.Ops[0].Request)
	for _, need := range class.head.Needs {
		if need.Divisible && !need.Hopeless {
			c.savings.KeepFor(need.LimitID, identity, class.head.Priority, need.Amount, v.now.Time())
		}
	}
}

func (c coldCalls) keepAge(sub *submission, v view) {
	c.ages.Keep(retryIdentity(sub.ops()[0].Request), sub.agentKey(), sub.QueuedAt, v.now.Time())
}

// restoreAge gives a retry the QueuedAt of its last try, and releases the room that keepRoom held for it.
func (c coldCalls) restoreAge(sub *submission, call quota.Assessment) {
	identity := retryIdentity(sub.ops()[0].Request)
	queuedAt, found := c.ages.Take(identity)
	if !found {
		return
	}
	sub.QueuedAt = min(cmp.Or(sub.QueuedAt, queuedAt), queuedAt)
	sub.keepsAge = true
	for _, need := range call.Needs {
		c.savings.Returned(need.LimitID, identity)
	}
}

// noteTimeout keeps the age of a request that is refused after queueing. If another long wait could succeed, it
// rewrites the refusal to tell the caller to retry at once.
func (c coldCalls) noteTimeout(sub *submission, refusal *quota.Refusal, v view) {
	c.keepAge(sub, v)
	couldSucceed := refusal.Code == quota.RateLimited && refusal.Soonest < sub.Wait
	if sub.Wait < longWait || !couldSucceed {
		return
	}
	refusal.PlaceKept = true
	refusal.RetryAfter = withJitter(quota.Second)
	refusal.Detail = fmt.Sprintf("the call has waited %s for quota; send it again now, and it keeps its place: %s",
		v.age(sub.QueuedAt).Duration().Truncate(time.Second), refusal.Detail)
}

func (c coldCalls) expire(v view) {
	c.savings.Expire(v.now.Time())
	c.ages.Expire(v.now.Time())
}
