package decimal

import (
	"errors"
	"math"
	"math/big"
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	for _, c := range []struct {
		number   string
		decimals int
		want     int64
		err      error
	}{
		{"1200", 0, 1200, nil},
		{"1200.0", 0, 1200, nil},
		{"1.2e3", 0, 1200, nil},
		{"120000E-2", 0, 1200, nil},
		{"-0.0", 0, 0, nil},
		{"0e99999999999999999999", 0, 0, nil},
		{"0.013", 9, 13_000_000, nil},
		{"9223372036854775807", 0, math.MaxInt64, nil},
		{"-9223372036.854775808", 9, math.MinInt64, nil},
		{"9223372036854775808", 0, 0, ErrRange},
		{"1e99999999999999999999", 0, 0, ErrRange},
		{"1e-99999999999999999999", 0, 0, ErrFraction},
		{"1200.00000000000000001", 0, 0, ErrFraction},
		{"0.0000000001", 9, 0, ErrFraction},
		{"", 0, 0, ErrSyntax},
		{"1.", 0, 0, ErrSyntax},
		{"1e", 0, 0, ErrSyntax},
		{`"1"`, 0, 0, ErrSyntax},
	} {
		if got, err := Parse(c.number, c.decimals); got != c.want || !errors.Is(err, c.err) {
			t.Errorf("Parse(%q, %d) = %d, %v; want %d, %v", c.number, c.decimals, got, err, c.want, c.err)
		}
	}
}

func FuzzParseAgreesWithBigRat(f *testing.F) {
	for _, seed := range []string{"12", "-1.50e1", "0.001", "9223372036854775808"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, number string) {
		got, err := Parse(number, 0)
		_, exponent, _ := strings.Cut(strings.ToLower(number), "e")
		if errors.Is(err, ErrSyntax) || len(exponent) > 4 {
			return // big.Rat reads more notations, and expands exponents
		}
		want, ok := new(big.Rat).SetString(number)
		if !ok {
			t.Fatalf("Parse took %q for a number", number)
		}
		fits := want.IsInt() && want.Num().IsInt64()
		if fits != (err == nil) || fits && got != want.Num().Int64() {
			t.Fatalf("Parse(%q) = %d, %v; it is %v", number, got, err, want)
		}
	})
}
