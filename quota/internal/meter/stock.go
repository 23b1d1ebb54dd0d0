package meter

import "math/bits"

// Stock is an amount that accrues up to a top, and may be overdrawn. It is a plain value.
type Stock struct {
	At       int64 `codec:"1" msgpack:"at"`
	Level    int64 `codec:"2" msgpack:"level"`
	Fraction int64 `codec:"3" msgpack:"fraction,omitempty"` // of one more unit, in 1/Period
}

// Accrual is how a Stock grows: by Rate in each Period, up to Top.
type Accrual struct{ Rate, Period, Top int64 }

// Valid reports whether a stored Stock could be true.
func (s Stock) Valid() bool {
	return inRange(s.At, s.Fraction) && s.Level >= -Ceiling && s.Level <= Ceiling
}

// Until returns the stock at now.
func (s Stock) Until(now int64, a Accrual) Stock {
	hi, lo := bits.Mul64(uint64(max(0, now-s.At)), uint64(a.Rate))
	lo, carry := bits.Add64(lo, uint64(s.Fraction), 0)
	if hi += carry; s.Level < a.Top && hi < uint64(a.Period) {
		if gained, fraction := bits.Div64(hi, lo, uint64(a.Period)); gained < uint64(a.Top-s.Level) {
			return Stock{At: now, Level: s.Level + int64(gained), Fraction: int64(fraction)}
		}
	}
	return Stock{At: now, Level: a.Top}
}

// Add changes the stock at now.
func (s Stock) Add(now int64, a Accrual, amount int64) Stock {
	s = s.Until(now, a)
	s.Level = max(-Ceiling, min(s.Level+amount, a.Top))
	return s
}

// Wait returns how long it is from s.At until the stock is no longer overdrawn.
func (s Stock) Wait(a Accrual) int64 {
	owed := Bucket{capacity: a.Rate, period: a.Period}
	return owed.timeToDrain(level{used: -s.Level, fraction: min(s.Fraction, a.Period-1)}, 0)
}
