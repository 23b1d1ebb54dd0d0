package links

import (
	"bytes"
	"net"
	"net/netip"
	"time"
)

const maxPacketBytes = 64 << 10

// gossipFront takes the packets for one node. That node's own packets leave from it too, so that
// an answer comes back through it.
type gossipFront struct {
	name string
	conn *net.UDPConn
}

func (n *Network) frontPackets(name, front, node string) error {
	frontAddr, err := netip.ParseAddrPort(front)
	if err != nil {
		return err
	}
	nodeAddr, err := netip.ParseAddrPort(node)
	if err != nil {
		return err
	}
	conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(frontAddr))
	if err != nil {
		return err
	}
	closeWith(n.ctx, conn)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.gossips[nodeAddr] = &gossipFront{name: name, conn: conn}
	n.workers.Go(func() {
		buf := make([]byte, maxPacketBytes)
		for {
			size, source, err := conn.ReadFromUDPAddrPort(buf)
			if err != nil {
				return
			}
			n.relay(bytes.Clone(buf[:size]), source, name, nodeAddr)
		}
	})
	return nil
}

func (n *Network) relay(packet []byte, source netip.AddrPort, name string, node netip.AddrPort) {
	n.mu.Lock()
	sender := n.gossips[source]
	n.mu.Unlock()
	if sender == nil {
		return
	}
	if f := n.judge(Link{From: sender.name, To: name}); !f.cut {
		time.AfterFunc(f.delay, func() { _, _ = sender.conn.WriteToUDPAddrPort(packet, node) })
	}
}
