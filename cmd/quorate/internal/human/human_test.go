package human_test

import (
	"math"
	"testing"
	"time"

	"github.com/quorate/quorate/cmd/quorate/internal/human"
)

func TestFormats(t *testing.T) {
	for _, c := range [][2]string{
		{human.Count(0), "0"},
		{human.Count(999), "999"},
		{human.Count(-100), "-100"},
		{human.Count(-1234567), "-1,234,567"},
		{human.Dollars(int64(0)), "$0.00"},
		{human.Dollars(int64(1)), "$0.000000001"},
		{human.Dollars(int64(13e6)), "$0.013"},
		{human.Dollars(int64(1200_500e6)), "$1,200.50"},
		{human.Dollars(int64(math.MinInt64)), "-$9,223,372,036.854775808"},
		{human.Duration(250 * time.Millisecond), "250ms"},
		{human.Duration(-1550 * time.Millisecond), "1.5s"},
		{human.Duration(59999 * time.Millisecond), "59s"},
		{human.Duration(125 * time.Second), "2m 5s"},
		{human.Duration(time.Hour + time.Second), "1h"},
		{human.Duration(76 * time.Hour), "3d 4h"},
		{human.Time(time.Time{}), ""},
		{human.Time(time.Unix(0, 0).In(time.FixedZone("", 3600))), "1970-01-01 00:00:00 UTC"},
		{human.Plural(1, "pool"), "1 pool"},
		{human.Plural(1000, "pool"), "1,000 pools"},
		{human.Safe("café's\x1b[2J\r\n\u009b\u202e\xff"), `café's\x1b[2J\r\n\u009b\u202e` + "\uFFFD"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func TestTable(t *testing.T) {
	table := human.NewTable("NAME", "UNUSED", ">N", "NOTE")
	table.Add("模型模", "", "1,000", "wide")
	table.Add("e\u0301\t", "", "7")
	want := "NAME        N  NOTE\n" +
		"模型模  1,000  wide\n" +
		"e\u0301\\t         7\n"
	if got := table.String(); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
