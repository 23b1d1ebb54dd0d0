package mock

import (
	"cmp"
	"crypto/rand"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Dollar is a dollar in nano-dollars, the unit of all money here.
const Dollar = 1_000_000_000

// Prices are nano-dollars per million tokens. Cached and CacheWrite default to Input, and
// CacheWrite1h to twice that.
type Prices struct{ Input, Cached, CacheWrite, CacheWrite1h, Output int64 }

// Cost returns the price of a call in nano-dollars, rounded up once for the whole call.
func (p Prices) Cost(c Call) int64 {
	const million = 1_000_000
	sum := big.NewInt(million - 1)
	for _, line := range []struct{ tokens, price int64 }{
		{c.Input - c.Cached - c.CacheWrite, p.Input},
		{c.Cached, cmp.Or(p.Cached, p.Input)},
		{c.CacheWrite - c.CacheWrite1h, cmp.Or(p.CacheWrite, p.Input)},
		{c.CacheWrite1h, cmp.Or(p.CacheWrite1h, 2*p.Input)},
		{c.Output, p.Output},
	} {
		sum.Add(sum, new(big.Int).Mul(big.NewInt(line.tokens), big.NewInt(line.price)))
	}
	return sum.Div(sum, big.NewInt(million)).Int64()
}

// Bill adds up the calls that have ended. A call that was cut short owes its input and the output generated until
// then.
type Bill struct {
	Calls                     int64
	Input, Cached, CacheWrite int64 // Input includes the other two
	CacheWrite1h              int64 // part of CacheWrite
	Output, Reasoning         int64 // Output includes Reasoning
	Searches                  int64
	NanoDollars               int64
}

func (b *Bill) add(c Call, cost int64) {
	b.Calls++
	b.Input += c.Input
	b.Cached += c.Cached
	b.CacheWrite += c.CacheWrite
	b.CacheWrite1h += c.CacheWrite1h
	b.Output += c.Output
	b.Reasoning += c.Reasoning
	b.Searches += c.Searches
	b.NanoDollars += cost
}

// Account holds the keys and the credit that several Providers, one for each model, share. It is
// safe for concurrent use.
type Account struct {
	keys []string
	// idPrefix starts every id that the account issues, so it recognises its own ids without keeping a list.
	idPrefix string
	store    store

	mu      sync.Mutex
	revoked map[string]bool
	prepaid bool
	credit  int64
	issued  int
	bill    Bill
	awsKeys map[string]AWSKey // by id
	tokens  googleTokens
}

// NewAccount returns an account with unlimited credit that accepts these keys, or any if none is given.
func NewAccount(keys ...string) *Account {
	return &Account{
		keys: slices.Clone(keys), idPrefix: rand.Text(), revoked: map[string]bool{}, awsKeys: map[string]AWSKey{},
	}
}

// Revoke makes calls with key fail as BadKey.
func (a *Account) Revoke(key string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.revoked[key] = true
}

// Restore undoes Revoke.
func (a *Account) Restore(key string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.revoked, key)
}

// SetCredit sets the nano-dollars that are left. A call spends them when it ends, and calls fail as
// NoCredit while there are none.
func (a *Account) SetCredit(nanoDollars int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.prepaid, a.credit = true, nanoDollars
}

// TopUp adds to the credit, which running calls may have taken below zero.
func (a *Account) TopUp(nanoDollars int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.credit += nanoDollars
}

// Bill returns the total over all Providers that use the account.
func (a *Account) Bill() Bill {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.bill
}

// failure returns why a call with this key must fail, or "" if it may go ahead.
func (a *Account) failure(key string) Failure {
	a.mu.Lock()
	defer a.mu.Unlock()
	_, signs := a.awsKeys[key]
	known := len(a.keys) == 0 || slices.Contains(a.keys, key) || signs || key == a.ServiceAccountEmail()
	switch {
	case a.revoked[key] || !known:
		return BadKey
	case a.prepaid && a.credit <= 0:
		return NoCredit
	}
	return ""
}

func (a *Account) charge(c Call, cost int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.credit -= cost
	a.bill.add(c, cost)
}

func (a *Account) newID() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.issued++
	return a.idPrefix + strconv.Itoa(a.issued)
}

func (a *Account) owns(id string) bool { return strings.Contains(id, a.idPrefix) }
