package nodes

import (
	"errors"
	"fmt"
	"net"
	"sync"
)

// Ports come from below the range of outgoing connections, one of which could otherwise take a
// node's port while it restarts. Whoever listens on the first port of a block owns the block.
const (
	firstPort  = 21000
	lastPort   = 31000
	blockPorts = 50
)

// forking keeps a port from being probed while a node starts. Until its exec a child holds every
// socket of ours, so a probe's would outlive its Close, and take the port from its real user.
var forking sync.Mutex

func claimPorts(count int) (guard net.Listener, addrs []string, err error) {
	if count >= blockPorts {
		return nil, nil, fmt.Errorf("a cluster can have %d ports, not %d", blockPorts-1, count)
	}
	for block := firstPort; block < lastPort; block += blockPorts {
		if guard, err = net.Listen("tcp", loopback(block)); err != nil {
			continue
		}
		addrs = addrs[:0]
		for port := block + 1; len(addrs) < count && isFree(loopback(port)); port++ {
			addrs = append(addrs, loopback(port))
		}
		if len(addrs) == count {
			return guard, addrs, nil
		}
		_ = guard.Close()
	}
	return nil, nil, errors.New("no block of loopback ports is free")
}

func loopback(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }

func isFree(addr string) bool {
	forking.Lock()
	defer forking.Unlock()
	tcp, err := net.Listen("tcp", addr)
	if err != nil {
		return false
	}
	defer tcp.Close()
	udp, err := net.ListenPacket("udp", addr)
	return err == nil && udp.Close() == nil
}
