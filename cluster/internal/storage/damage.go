package storage

import (
	"errors"
	"fmt"
	"runtime/debug"
	"syscall"
)

var (
	// ErrDamaged marks data that is not as this node wrote it.
	ErrDamaged = errors.New("damaged data")
	// errRecoverable marks damage that still lets Replay read an earlier state.
	errRecoverable = fmt.Errorf("%w", ErrDamaged)
)

const mendDamage = "Move the folder aside and start the node with an empty one and --bootstrap-expect 0, so that the " +
	"other members rebuild it. If there are none, use `quorate restore` with a backup"

// damaged describes a fault of a file. The text must name that file.
func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrDamaged, fmt.Errorf(format, args...))
}

// showsDamage is false for a failure to read that says nothing about the file, such as a lack of descriptors.
func showsDamage(err error) bool {
	errno, fromSystem := errors.AsType[syscall.Errno](err)
	return err != nil && (!fromSystem || errno == syscall.ENOENT || errno == syscall.EIO || errno == syscall.EISDIR)
}

// inFolder adds the folder's name to an error, and to one about damage the mend.
func inFolder(dir string, err error) error {
	var mend string
	switch {
	case errors.Is(err, errRecoverable):
		mend = ". " + mendDamage + ", or `quorate recover` to go on with what is left"
	case errors.Is(err, ErrDamaged), errors.Is(err, syscall.EIO):
		mend = ". " + mendDamage
	}
	return fmt.Errorf("data folder %s: %w%s", dir, err, mend)
}

// guardBolt turns a panic into damage. Bolt trusts its pages, so bad ones make it panic or read beyond its mapping.
func guardBolt(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = damaged("%s cannot be read: %v", logFile, cause)
		}
	}()
	return use()
}

// reportDamage passes on damage that shows while the node runs. It returns other errors as they are.
func (s *Store) reportDamage(err error) error {
	if !errors.Is(err, ErrDamaged) {
		return err
	}
	err = inFolder(s.dir, err)
	if s.onDamage != nil {
		s.onDamage(err)
	}
	return err
}
