package faults

import (
	"fmt"
	"syscall"

	"github.com/quorate/quorate/chaos/internal/nodes"
)

func (s *scene) kill(victims []*nodes.Node) (string, error) {
	s.victims, s.lethal = victims, true
	running := len(s.Running())
	nodes.Kill(victims...)
	s.wait(s.hold)
	return counted(running-len(s.Running()), fmt.Sprintf("of %d processes killed", len(s.Nodes)))
}

func killOne(s *scene) (string, error) { return s.kill(s.choose(1)) }

func killMinority(s *scene) (string, error) {
	return s.kill(append(s.followers[:s.minority()-1], s.leader))
}

func killAll(s *scene) (string, error) { return s.kill(s.Nodes) }

// freezeLeader wakes a leader that does not know that it has been replaced.
func freezeLeader(s *scene) (string, error) {
	s.victims = []*nodes.Node{s.leader}
	s.leader.Signal(syscall.SIGSTOP)
	s.wait(s.hold)
	return s.awaitSuccessor()
}
