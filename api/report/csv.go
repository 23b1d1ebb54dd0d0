package report

import (
	"context"
	"encoding/csv"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/quorate/quorate/api/convert"
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/quota"
)

// LabelPrefix goes before a label whose word is also that of another column. No label has a colon.
const LabelPrefix = "label:"

var (
	figureColumns = []string{
		"calls", "failed", "assumed", "unpriced",
		"input_tokens", "cached_input_tokens", "cache_write_tokens", "output_tokens", "cost_usd",
		"cache_hit_rate", "predictions", "right_predictions", "rewritten_tokens", "rewrite_share",
	}
	itemColumns = []string{"item", "item_model", "item_quantity", "item_usd", "item_unpriced"}
)

// Heading returns the heading of a dimension's column, in a table whose other columns are taken. Case does not tell
// two headings apart, as it does not in a spreadsheet.
func Heading(dimension wire.Dimension, taken []string) string {
	word := string(dimension)
	isSame := func(other string) bool { return strings.EqualFold(word, other) }
	if IsLabel(dimension) && slices.ContainsFunc(slices.Concat(words(Fields), taken), isSame) {
		return LabelPrefix + word
	}
	return word
}

// CSV writes a heading and every row. It writes no total, which would double the sum of each column. With withItems,
// each row is followed by a line for each of its items. foldedCalls is as in [wire.UsageReport].
//
// It fails as [Reporter.Page] does, or with the error of to. It writes nothing until the first day or month, or the
// whole report, has been added up, so most errors come before the first byte.
func (r *Reporter) CSV(
	ctx context.Context, source *Source, q *Query, withItems bool, to io.Writer,
) (foldedCalls int64, err error) {
	j, err := r.begin(ctx, r.downloads)
	if err != nil {
		return 0, err
	}
	defer j.end()
	s, err := newSummation(j, source, q)
	if err != nil {
		return 0, err
	}

	// Each period goes to a spool first, so that a slow reader holds no groups in memory.
	text := j.newSpool()
	defer text.Close()
	lines := csvLines{csv.NewWriter(text), &s.grouping, withItems}
	send := func() error {
		lines.out.Flush()
		if err := lines.out.Error(); err != nil {
			return err
		}
		j.pause()
		_, err := io.Copy(to, text.Reader())
		text.Close()
		return err
	}
	if err := lines.writeHeading(); err != nil {
		return 0, err
	}
	for _, days := range q.periods(source) {
		if err := s.sum(days, lines.writeGroup); err != nil {
			return 0, err
		}
		if err := send(); err != nil {
			return 0, err
		}
	}
	return s.foldedCalls, send() // This sends the heading of a report without days.
}

// IncompleteLine returns the last line of CSV that has broken off. It has one field, so that no reader can take it for
// a row. It begins with a line break, since the text before it may end in the middle of a row.
func IncompleteLine(cause string) string {
	oneField := strings.NewReplacer(",", "", `"`, "", ";", ":").Replace(asText(cause))
	return "\nERROR: this report is incomplete: " + oneField + "\n"
}

type csvLines struct {
	out       *csv.Writer
	grouping  *grouping
	withItems bool
}

func (c csvLines) writeHeading() error {
	taken := slices.Concat(figureColumns, itemColumns)
	names := convert.Map(c.grouping.columns, func(d wire.Dimension) string { return Heading(d, taken) })
	return c.write(names, figureColumns, itemColumns)
}

func (c csvLines) writeGroup(g *group) error {
	count := func(n int64) string { return strconv.FormatInt(n, 10) }
	rate := func(fraction float64) string { return strconv.FormatFloat(fraction, 'f', 4, 64) }
	r := c.grouping.wireRow(g)
	names := convert.Map(c.grouping.columns, func(d wire.Dimension) string { return asText(r.Name(d)) })
	err := c.write(names, []string{
		count(r.Calls), count(r.Failed), count(r.Assumed), count(r.Unpriced),
		count(r.InputTokens), count(r.CachedInputTokens), count(r.CacheWriteTokens), count(r.OutputTokens),
		r.Cost.String(), rate(r.HitRate),
		count(r.Predictions), count(r.RightPredictions), count(r.RewrittenTokens), rate(r.RewriteShare),
	}, make([]string, len(itemColumns)))
	for i := 0; c.withItems && err == nil && i < len(r.Items); i++ {
		item := r.Items[i]
		err = c.write(names, make([]string, len(figureColumns)), []string{
			asText(item.Unit), asText(item.Model), count(item.Quantity), item.USD.String(),
			strconv.FormatBool(item.Unpriced),
		})
	}
	return err
}

func (c csvLines) write(names, figures, item []string) error {
	if !c.withItems {
		item = nil
	}
	return c.out.Write(slices.Concat(names, figures, item))
}

// asText keeps a name from acting on a spreadsheet or a terminal. It escapes control characters. It puts an apostrophe
// wherever a formula could begin: at the start, and after a semicolon, which ends a cell in many locales. A formula
// that already has apostrophes before it gets one more, so that two names do not become alike.
func asText(name string) string {
	if !quota.IsPrintable(name) {
		quoted := strconv.Quote(name)
		name = quoted[1 : len(quoted)-1]
	}
	if !strings.ContainsAny(name, formulaSigns) {
		return name
	}
	isSkipped := func(r rune) bool { return r == '"' || r == '\'' || unicode.In(r, unicode.Zs, unicode.Cf) }
	cells := strings.Split(name, ";")
	for i, cell := range cells {
		if strings.IndexAny(strings.TrimLeftFunc(cell, isSkipped), formulaSigns) == 0 {
			cells[i] = "'" + cell
		}
	}
	return strings.Join(cells, ";")
}

const formulaSigns = "=+-@＝＋－＠"
