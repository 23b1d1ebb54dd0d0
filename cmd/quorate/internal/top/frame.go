package top

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/cmd/quorate/internal/human"
)

const (
	roomyHeight = 32 // from here on, tables are set apart by an empty line
	plainRows   = 10 // of each table, where the height has no bound
	maxPauses   = 2
	notableLag  = 100 // entries; a healthy follower is often a few behind
)

// View is all that a frame shows.
type View struct {
	wire.Overview
	// Trouble is why the latest read failed, if it did. The overview was then read Silence ago.
	Trouble error
	Silence time.Duration
}

// Screen is where a frame goes.
type Screen struct {
	Width  int
	Height int // 0 for a page that scrolls
	Color  bool
}

// Render returns the lines of a frame, which fit the screen.
func Render(view View, screen Screen) []string {
	lines := header(view, screen)
	// Waiters come and go, so they are last, where they push nothing else about. They get room first.
	tables := []table{
		limits(view.Overview, screen.Width), targets(view.Overview), caches(view.Overview),
		budgets(view.Overview, screen.Width), spenders(view.Overview), waiters(view.Overview),
	}
	var spacing []line
	if screen.Height == 0 || screen.Height >= roomyHeight {
		spacing = []line{nil}
	}
	for i, rows := range shareRows(tables, screen.Height-len(lines), 1+len(spacing)) {
		if screen.Height == 0 {
			rows = min(len(tables[i].rows), plainRows)
		}
		if rows > 0 {
			lines = append(append(lines, spacing...), tables[i].lines(rows, screen.Width)...)
		}
	}
	frame := make([]string, min(len(lines), cmp.Or(screen.Height, len(lines))))
	for i := range frame {
		frame[i] = lines[i].draw(screen)
	}
	return frame
}

func header(v View, screen Screen) []line {
	title := []span{strong.of("Quorate"), verdict(v), plain.of(v.At.UTC().Format(time.TimeOnly) + " UTC"), plain.of("seen by " + v.Cluster.Node)}
	if screen.Height > 0 {
		title = append(title, faint.of("q quits"))
	}
	lines := phrases(screen.Width, title...)
	for _, notice := range notices(v) {
		lines = append(lines, line{notice})
	}
	lines = append(lines, phrases(screen.Width, members(v.Cluster)...)...)
	f, calls := v.Fleet, "calls"
	if f.CallsToday == 1 {
		calls = "call"
	}
	return append(lines, phrases(screen.Width,
		plain.of(human.Count(f.Started+f.Reserved)+" open"),
		warning.when(f.Waiting > 0).of(human.Count(f.Waiting)+" waiting"),
		warning.when(v.Unknown.Count > 0).of(human.Count(v.Unknown.Count)+" unknown"),
		plain.of(human.Percent(float64(f.Fallbacks)/float64(max(1, f.Grants)))+" fallback"),
		plain.of(fmt.Sprintf("%s %s and %s today", compact(f.CallsToday), calls, money(f.SpendToday))),
	)...)
}

func verdict(v View) span {
	switch {
	case v.Trouble != nil:
		return bad.of("NO ANSWER")
	case !v.Quorum:
		return bad.of("NO QUORUM")
	case len(v.Cluster.Alarms) > 0:
		return bad.of("ALARM")
	case v.Cluster.Spare > 0:
		return good.of("well, " + human.Plural(v.Cluster.Spare, "failure") + " to spare")
	case len(v.Cluster.Members) == 1:
		return good.of("well")
	default:
		return warning.of("no failure to spare")
	}
}

// notices are what must be known before the figures are believed.
func notices(v View) (all []span) {
	age := human.Duration((millis(v.AgeMillis) + v.Silence).Truncate(time.Second))
	switch {
	case v.Trouble != nil:
		why := v.Trouble.Error()
		if problem, ok := errors.AsType[*wire.Problem](v.Trouble); ok {
			why = problem.Detail
		}
		all = append(all, bad.of("These figures are "+age+" old. Still trying."), faint.of(why))
	case !v.Quorum:
		all = append(all, bad.of("This node hears from no leader. Its figures are "+age+" old."))
	}
	for _, alarm := range v.Cluster.Alarms {
		all = append(all, bad.of("Alarm: "+alarm))
	}
	shown := v.Pauses.Items[:min(maxPauses, len(v.Pauses.Items))]
	for _, pause := range shown {
		all = append(all, warning.of(strings.TrimSuffix(fmt.Sprintf("%s is paused by %s: %s", subject(pause.Scope), pause.By, pause.Why), ": ")))
	}
	if more := len(v.Pauses.Items) + v.Pauses.Omitted - len(shown); more > 0 {
		all = append(all, warning.of(`"quorate status" lists `+human.Plural(more, "more pause")))
	}
	return all
}

func subject(s wire.Scope) string {
	switch {
	case s.Agent != "":
		return "Agent " + s.Agent
	case s.Run != "":
		return "Run " + s.Run
	case s.Target != "":
		return "Target " + s.Target
	case s.Pool != "":
		return "Pool " + s.Pool
	default:
		return "Everything"
	}
}

func members(c wire.Cluster) (all []span) {
	for _, m := range c.Members {
		name := m.Name
		if m.Region != "" {
			name += " (" + m.Region + ")"
		}
		switch {
		case !m.Healthy:
			all = append(all, bad.of(name+" DOWN"))
		case m.Name == c.Leader:
			all = append(all, strong.of(name+" leads"))
		case m.Lag >= notableLag:
			all = append(all, warning.of(name+" "+human.Count(m.Lag)+" behind"))
		default:
			all = append(all, plain.of(name))
		}
	}
	return all
}
