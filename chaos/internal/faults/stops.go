package faults

import (
	"fmt"
	"time"

	"github.com/quorate/quorate/chaos/internal/nodes"
	"github.com/quorate/quorate/chaos/internal/workload"
)

// stopUnderStreams begins streams on a node, does beforeStop, and sends SIGTERM. It returns once the node has exited.
// The streams go straight to the node, so that no companion of the fault breaks them.
func (s *scene) stopUnderStreams(n *nodes.Node, length time.Duration, beforeStop func()) (string, error) {
	streams, err := s.Gateway.StartStreams(s.ctx, s.random, workload.Door{Name: n.Name, Addr: n.API}, length)
	defer streams.Wait()
	if err != nil {
		return "", err
	}
	beforeStop()
	told := time.Now()
	if err := s.stop(n); err != nil {
		return "", err
	}
	return fmt.Sprintf("%s got SIGTERM under %d streams of %v, and exited with 0 after %.1f s",
		s.title(n), streams.Count, length, time.Since(told).Seconds()), nil
}

func stopMidStream(s *scene) (string, error) {
	// length is well beyond the 6 s for which the first release lets calls go on.
	const length = 8 * time.Second
	s.lethal = true
	return s.stopUnderStreams(s.choose(1)[0], length, func() {})
}

// stopWithoutQuorum stops a node whose streams end when nothing can be committed, as all the others have been killed.
func stopWithoutQuorum(s *scene) (string, error) {
	const length = 2 * time.Second
	stopped := s.choose(1)[0]
	s.victims, s.lethal = s.Nodes, true
	evidence, err := s.stopUnderStreams(stopped, length, func() { nodes.Kill(s.Except(stopped)...) })
	return "with the others killed, " + evidence, err
}
