package report

import (
	"errors"
	"io"
	"maps"
	"slices"
	"unsafe"

	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/quota"
)

const (
	// maxRuns is how many sorted runs a sorter may have before it merges them into one. That bounds its open files, and
	// keeps its disk space from growing with the days on which the same names recur.
	maxRuns = 24
	// These estimate the memory of a group in a map, without its key, and of one of its items.
	groupOverhead = int(unsafe.Sizeof(group{})) + 64
	itemOverhead  = int(unsafe.Sizeof(billing.Item{}))
)

// sorter adds up groups that have the same key, and sorts them: an external merge sort. When its groups fill the job's
// share of memory, it moves them to disk as a sorted run.
type sorter struct {
	job    *job
	order  order
	groups map[string]*group
	bytes  int
	runs   []*spool
}

func newSorter(j *job, o order) *sorter {
	return &sorter{job: j, order: o, groups: map[string]*group{}}
}

// add keeps none of its arguments.
func (s *sorter) add(key []byte, totals *quota.Totals, items []billing.Item) error {
	g := s.groups[string(key)]
	if g == nil {
		g = &group{Key: string(key)}
		s.groups[g.Key] = g
		s.bytes += groupOverhead + len(key)
	}
	itemsBefore := len(g.Items)
	g.add(totals, items)
	s.bytes += (len(g.Items) - itemsBefore) * itemOverhead
	if s.bytes <= s.job.groupBytes() {
		return nil
	}
	if len(s.runs) < maxRuns {
		return s.writeRun(s.drainMemory)
	}
	return s.writeRun(s.drain)
}

// writeRun adds a run with the groups that drain gives.
func (s *sorter) writeRun(drain func(emit func(*group) error) error) error {
	run := s.job.newSpool()
	err := drain(run.writeGroup)
	s.runs = append(s.runs, run)
	if err != nil {
		return err
	}
	return run.MoveToDisk()
}

// drain calls emit with each group in order, and leaves the sorter empty.
func (s *sorter) drain(emit func(*group) error) error {
	if len(s.runs) == 0 {
		return s.drainMemory(emit)
	}
	defer s.close()
	if err := s.writeRun(s.drainMemory); err != nil {
		return err
	}
	return s.merge(emit)
}

func (s *sorter) drainMemory(emit func(*group) error) error {
	sorted := slices.SortedFunc(maps.Values(s.groups), s.order)
	s.groups, s.bytes = map[string]*group{}, 0
	for i, g := range sorted {
		if err := s.job.step(); err != nil {
			return err
		}
		if err := emit(g); err != nil {
			return err
		}
		sorted[i] = nil // Another sorter may be filling up with these groups.
	}
	return nil
}

// merge calls emit with the groups of all runs in order, and adds up those that several runs have.
func (s *sorter) merge(emit func(*group) error) error {
	// heads holds the next group of each run that has one, in order.
	type head struct {
		group *group
		rest  *groupReader
	}
	var heads []head
	advance := func(run *groupReader) error {
		next, err := run.next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		at, _ := slices.BinarySearchFunc(heads, next, func(h head, g *group) int { return s.order(h.group, g) })
		heads = slices.Insert(heads, at, head{next, run})
		return s.job.step()
	}
	for _, run := range s.runs {
		if err := advance(newGroupReader(run)); err != nil {
			return err
		}
	}
	for len(heads) > 0 {
		sum := &group{Key: heads[0].group.Key}
		for len(heads) > 0 && heads[0].group.Key == sum.Key {
			first := heads[0]
			heads = slices.Delete(heads, 0, 1)
			sum.add(&first.group.Totals, first.group.Items)
			if err := advance(first.rest); err != nil {
				return err
			}
		}
		if err := emit(sum); err != nil {
			return err
		}
	}
	return nil
}

func (s *sorter) close() {
	for _, run := range s.runs {
		run.Close()
	}
	s.runs = nil
}
