package history

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/quorate/quorate/cluster"
	"github.com/quorate/quorate/internal/throttle"
	"github.com/quorate/quorate/quota"
)

const (
	// pollInterval is how often the background tasks look for work, and retryInterval how long they wait after a failure.
	pollInterval  = 100 * time.Millisecond
	retryInterval = time.Second
	// stallTime is how long a frozen segment may wait before that raises an alarm.
	stallTime = 30 * time.Second
)

// A sealer writes each frozen segment to a file. On the leader, it also seals those that a majority of voters has.
// It works from the replicated state, so the next poll or the next leader repeats whatever fails.
type sealer struct {
	*Archive
	leads func() bool
	// waiting has the frozen segments that have been packed, by number.
	waiting map[uint64]*packedSegment
}

type packedSegment struct {
	file   quota.UsageFile
	packed []byte
	since  time.Time
}

func (s *sealer) run(ctx context.Context) {
	for pause := pollInterval; sleep(ctx, pause); {
		pause = pollInterval
		files, stored := s.writeFrozen(ctx, time.Now())
		if len(files) > 0 && s.leads() {
			s.sealStored(ctx, files)
		}
		if !stored {
			pause = retryInterval
		}
	}
}

// writeFrozen returns the files of the frozen segments, and reports whether this node has stored them all.
func (s *sealer) writeFrozen(ctx context.Context, now time.Time) (files []quota.UsageFile, stored bool) {
	manifest, before := s.machine.UsageManifest(), s.waiting
	s.waiting, stored = nil, true
	for _, segment := range manifest.Frozen[:min(len(manifest.Frozen), cluster.MaxLocatedFiles)] {
		if ctx.Err() != nil {
			break
		}
		p := before[segment.Number]
		if p == nil {
			p = &packedSegment{since: now}
			p.file, p.packed = pack(segment, throttle.New().Pause)
			_ = s.store(Name(p.file), p.packed) // A file from before a restart is replaced, in case it is damaged.
		} else if stored && !s.Has(Name(p.file)) {
			_ = s.store(Name(p.file), p.packed)
		}
		if s.waiting == nil {
			s.waiting = map[uint64]*packedSegment{}
		}
		s.waiting[segment.Number] = p
		files, stored = append(files, p.file), stored && s.Has(Name(p.file))
	}
	s.checkForStall(manifest, now)
	return files, stored
}

func (s *sealer) checkForStall(manifest quota.UsageManifest, now time.Time) {
	isStalled := func(p *packedSegment) bool { return now.Sub(p.since) >= stallTime }
	if !slices.ContainsFunc(slices.Collect(maps.Values(s.waiting)), isStalled) {
		s.stallAlarm.set("")
		return
	}
	s.stallAlarm.set(fmt.Sprintf("A majority of the voters has not written the usage of %s to disk, so %d KiB of it "+
		"stays in memory. If that goes on, new reserves will be refused. Check the nodes' disks.",
		date(manifest.Frozen[0].Day), manifest.FrozenBytes()>>10+1))
}

// sealStored seals those of the files that a majority of the voters has.
func (s *sealer) sealStored(ctx context.Context, files []quota.UsageFile) {
	copies, _ := s.cluster.LocateFiles(ctx, names(files))
	var safe []quota.UsageFile
	for i, file := range files {
		if copies[i].OnMajority {
			safe = append(safe, file)
		}
	}
	if safe != nil {
		_ = s.seal(ctx, safe) // If this fails, the next poll tries again.
	}
}

// StoreFrozen writes every frozen segment to this node's disk, for a tool that drives a machine without a cluster. The
// caller must then seal the files.
func (a *Archive) StoreFrozen() (files []quota.UsageFile, err error) {
	for _, segment := range a.machine.UsageManifest().Frozen {
		file, packed := pack(segment, func() {})
		if err := a.store(Name(file), packed); err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}

func names(files []quota.UsageFile) (all []string) {
	for _, file := range files {
		all = append(all, Name(file))
	}
	return all
}

// sleep waits for d, and reports whether ctx is still live.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
