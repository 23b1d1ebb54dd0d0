package main

import (
	"os"
	"syscall"
	"testing"
	"time"
)

func TestOnlyADeliberateSecondSignalCounts(t *testing.T) {
	for _, c := range []struct {
		last, next os.Signal
		after      time.Duration
		echo       bool
	}{
		{syscall.SIGTERM, syscall.SIGTERM, time.Millisecond, true},
		{syscall.SIGTERM, syscall.SIGTERM, 200 * time.Millisecond, false},
		{os.Interrupt, os.Interrupt, 200 * time.Millisecond, false},
		{os.Interrupt, syscall.SIGTERM, 500 * time.Millisecond, true},
		{os.Interrupt, syscall.SIGTERM, 2 * time.Second, false},
	} {
		if isEcho(c.last, c.next, c.after) != c.echo {
			t.Errorf("%+v: got the opposite", c)
		}
	}
}
