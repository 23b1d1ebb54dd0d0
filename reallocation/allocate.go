// Package reallocation divides a contended limit: demand in, allowances out.
//
// It only computes, with integers. The caller must measure each profile's demand once a tick,
// pass it through Smooth, and give the results to Allocate.
package reallocation

import (
	"cmp"
	"math/big"
	"slices"
)

// Claim is what one profile brings to a division. All amounts are in the limit's own unit.
type Claim struct {
	Demand int64
	// Floor is its guarantee, and Ceiling its burst, which is not below it.
	Floor, Ceiling int64
	// Weight is above 0.
	Weight int64
}

// most is all that the claim can use, and least what it gets whatever the others ask.
func (c Claim) most() int64  { return min(c.Demand, c.Ceiling) }
func (c Claim) least() int64 { return min(c.Demand, c.Floor) }

// Allocate returns an allowance for each claim, by weighted max-min. If the floors do not add up
// to more than total, then:
//
//  1. An allowance is at least its floor and at most its ceiling, but never above its demand.
//  2. The allowances add up to no more than total. Unless every claim has all that it can use,
//     they fall short of it by less than one unit a claim, which is the rounding down.
//  3. There is one level such that each allowance is the level times its weight, held between
//     the bounds of (1) and rounded down. So none can grow but at the cost of one that has no
//     more for its weight, or that is at its floor.
//  4. Once a claim gets less than its demand, asking for more changes nothing, for anybody.
//  5. The order of the claims does not matter.
func Allocate(total int64, claims []Claim) []int64 {
	level := levelFor(total, claims)
	allowances := make([]int64, len(claims))
	for i, c := range claims {
		allowances[i] = c.most()
		if level != nil && level.Cmp(big.NewRat(c.most(), c.Weight)) < 0 {
			share := new(big.Int).Mul(level.Num(), big.NewInt(c.Weight))
			allowances[i] = max(c.least(), share.Quo(share, level.Denom()).Int64())
		}
	}
	return allowances
}

// mark is a level at which a claim starts or stops rising with it.
type mark struct {
	level          *big.Rat
	weight, amount int64 // both negative where it stops
}

// levelFor raises the level until total is used up. It is nil if there is enough for all.
func levelFor(total int64, claims []Claim) *big.Rat {
	marks := make([]mark, 0, 2*len(claims))
	left := big.NewInt(total) // for the claims that are rising
	for _, c := range claims {
		left.Sub(left, big.NewInt(c.least()))
		marks = append(marks,
			mark{big.NewRat(c.least(), c.Weight), c.Weight, c.least()},
			mark{big.NewRat(c.most(), c.Weight), -c.Weight, -c.most()})
	}
	slices.SortFunc(marks, func(a, b mark) int { return cmp.Or(a.level.Cmp(b.level), cmp.Compare(b.weight, a.weight)) })

	var rising int64
	for _, m := range marks {
		if rising > 0 {
			if level := new(big.Rat).SetFrac(left, big.NewInt(rising)); level.Cmp(m.level) < 0 {
				return level
			}
		}
		rising += m.weight
		left.Add(left, big.NewInt(m.amount))
	}
	return nil
}

// decay is the part of the gap by which smoothed demand falls in a tick: it halves in about three.
const decay = 5

// Smooth returns the next smoothed demand. It rises at once, so that a profile that wakes is not
// kept waiting, and falls slowly, so that one between two calls does not lose its place.
func Smooth(smoothed, measured int64) int64 {
	if measured >= smoothed {
		return measured
	}
	return smoothed - (smoothed-measured+decay-1)/decay
}
