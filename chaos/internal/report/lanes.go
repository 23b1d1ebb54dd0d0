package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/quorate/quorate/chaos/internal/history"
)

const (
	laneHeight  px = 20
	minBarWidth px = 2 // keeps an instant visible in a long run
	// letterWidth is that of the labels' monospaced font, so that we can tell what fits.
	letterWidth  px = 6.7
	labelPadding px = 4
	maxLaneName     = 24
)

// bar is a span of time in a lane. Y is the lane's middle.
type bar struct {
	X, Y, Width px
	Title       string
	// Label is within the bar if Inside, else after it. It is empty if it fits in neither place.
	Label  string
	LabelX px
	Inside bool
	// Fault numbers a fault's row in the table, and Missed says that it did not take effect.
	Fault  int
	Missed bool

	lane   string
	labels []string // the fullest first
}

func (a timeAxis) bar(lane string, from, until history.Time) bar {
	return bar{lane: lane, X: a.x(from), Width: max(a.x(until)-a.x(from), minBarWidth)}
}

// drawFaults gives each kind of fault a lane, so that it is named however narrow its bars are.
func drawFaults(faults []history.Fault, axis timeAxis) panel {
	if len(faults) == 0 {
		return panel{Height: emptyHeight, Empty: "No faults were injected."}
	}
	var bars []bar
	for i, f := range faults {
		b := axis.bar(words(f.Kind), f.From, f.Until)
		b.Fault, b.Missed = i+1, !f.TookEffect
		nodes := strings.Join(f.Nodes, " ")
		b.labels = []string{nodes, fmt.Sprintf("%d nodes", len(f.Nodes))}
		if b.Missed {
			b.labels = []string{nodes + " (did not take effect)", nodes + " (!)", "!"}
		}
		b.Title = fmt.Sprintf("%d. %s %s\n%s to %s\n%s",
			b.Fault, b.lane, nodes, seconds(f.From), seconds(f.Until), f.Evidence)
		bars = append(bars, b)
	}
	return drawLanes(nil, bars)
}

// drawLeadership gives each node a lane, also one that never led.
func drawLeadership(run history.Run, axis timeAxis) panel {
	if len(run.Leaders) == 0 {
		return panel{Height: emptyHeight, Empty: "No node was seen to lead."}
	}
	var bars []bar
	for _, l := range run.Leaders {
		b := axis.bar(l.Node, l.From, l.Until)
		term := strconv.FormatUint(l.Term, 10)
		b.labels = []string{term}
		if full := "term " + term; labelWidth(full) <= b.Width {
			b.labels = []string{full}
		}
		b.Title = fmt.Sprintf("%s led in term %s\n%s to %s", l.Node, term, seconds(l.From), seconds(l.Until))
		bars = append(bars, b)
	}
	return drawLanes(run.Nodes, bars)
}

// drawLanes stacks the lanes named, then any others in the order in which their bars begin.
func drawLanes(names []string, bars []bar) panel {
	slices.SortStableFunc(bars, func(a, b bar) int { return cmp.Compare(a.X, b.X) })
	names = slices.Clone(names)
	byLane := map[string][]bar{}
	for _, b := range bars {
		if !slices.Contains(names, b.lane) {
			names = append(names, b.lane)
		}
		byLane[b.lane] = append(byLane[b.lane], b)
	}
	var p panel
	for _, name := range names {
		for _, row := range untangle(byLane[name]) {
			middle := p.Height + laneHeight/2
			p.Height += laneHeight
			p.Levels = append(p.Levels, tick{middle, shorten(name, maxLaneName)})
			for i, b := range row {
				next := drawingWidth
				if i+1 < len(row) {
					next = row[i+1].X
				}
				b.Y = middle
				b.placeLabel(next)
				p.Bars = append(p.Bars, b)
			}
		}
	}
	return p
}

// untangle deals bars, sorted by X, into one row or more so that none hides another.
func untangle(bars []bar) [][]bar {
	rows := [][]bar{nil}
	for _, b := range bars {
		i := slices.IndexFunc(rows, func(row []bar) bool {
			// Bars that only touch, or were widened to be seen, may share a row.
			return len(row) == 0 || row[len(row)-1].right()-b.X <= minBarWidth
		})
		if i < 0 {
			i, rows = len(rows), append(rows, nil)
		}
		rows[i] = append(rows[i], b)
	}
	return rows
}

func (b *bar) right() px { return b.X + b.Width }

// placeLabel picks the fullest label that fits in the bar, or between it and the next.
func (b *bar) placeLabel(next px) {
	for _, label := range b.labels {
		width := labelWidth(label)
		switch {
		case width <= b.Width:
			b.Label, b.LabelX, b.Inside = label, b.X+labelPadding, true
			return
		case width <= next-b.right():
			b.Label, b.LabelX = label, b.right()+labelPadding
			return
		}
	}
}

func labelWidth(label string) px {
	return px(utf8.RuneCountInString(label))*letterWidth + 2*labelPadding
}

func shorten(name string, letters int) string {
	if runes := []rune(name); len(runes) > letters {
		return string(runes[:letters-1]) + "…"
	}
	return name
}
