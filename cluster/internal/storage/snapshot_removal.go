package storage

import (
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// A file system that frees a large file at once holds up the log's syncs meanwhile. So the snapshot that a new one
// replaces is freed by shrinkBytes at a time.
const (
	shrinkBytes = 4 << 20
	shrinkPause = 10 * time.Millisecond
)

// replaceNewest calls finish, in which Raft deletes the newest snapshot so far, and then frees that one's space.
func (s *Snapshots) replaceNewest(finish func() error) error {
	list, _ := listSnapshots(s.folder.dir) // A listing that fails is reported when the snapshot is next needed.
	if len(list) == 0 {
		return finish()
	}
	old, err := os.OpenFile(filepath.Join(list[0].path, stateFile), os.O_WRONLY, 0)
	if err != nil {
		return finish()
	}
	defer func() { _ = old.Close() }() // This frees whatever is left.
	if err := finish(); err != nil {
		return err
	}

	// The file must stay whole if a follower is being sent it, or if it still has a name, as in a copy made of links.
	var state unix.Stat_t
	err = unix.Fstat(int(old.Fd()), &state)
	isUnused := err == nil && state.Nlink == 0 && s.readers.Load() == 0
	for size := state.Size - shrinkBytes; isUnused && size > 0; size -= shrinkBytes {
		_ = old.Truncate(size)
		_ = syncData(old) // Otherwise the file system would gather the steps into one commit.
		time.Sleep(shrinkPause)
	}
	return nil
}
