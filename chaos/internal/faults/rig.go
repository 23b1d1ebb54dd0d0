// Package faults does harm to a real cluster, and says whether the harm was felt.
//
// The caller must Assemble a Rig, Start it, Suffer the steps of a Schedule one at a time, and Close it.
package faults

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/quorate/quorate/chaos/internal/links"
	"github.com/quorate/quorate/chaos/internal/nodes"
	"github.com/quorate/quorate/internal/hook"
)

// snapshotBytes has each node take a snapshot every second or two.
const snapshotBytes = 12 << 10

// Rig is a cluster of nodes built with the tag "chaos", whose traffic all crosses a Network.
type Rig struct {
	*nodes.Cluster
	// Fronts holds the addresses at which each node is reached through the network.
	Fronts  map[*nodes.Node]links.Addrs
	network *links.Network
	hooks   map[*nodes.Node]string
	client  *http.Client
}

// Assemble lays out a rig, and starts no node.
func Assemble(cfg nodes.Config, seed uint64) (*Rig, error) {
	cfg.SparePorts, cfg.Flags = 4, append(cfg.Flags, "--snapshot-bytes", strconv.Itoa(snapshotBytes))
	cluster, err := nodes.New(cfg)
	if err != nil {
		return nil, err
	}
	r := &Rig{
		Cluster: cluster, network: links.New(seed), Fronts: map[*nodes.Node]links.Addrs{}, hooks: map[*nodes.Node]string{},
		client: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 10 * time.Second},
	}
	for i, n := range cluster.Nodes {
		fronts := links.Addrs{API: n.Spare[0], Peer: n.Spare[1], Gossip: n.Spare[2]}
		if err := r.network.Add(n.Name, fronts, links.Addrs{API: n.API, Peer: n.Peer, Gossip: n.Gossip}); err != nil {
			r.Close()
			return nil, err
		}
		r.Fronts[n], r.hooks[n], cluster.Join[i] = fronts, n.Spare[3], fronts.Gossip
		n.Flags = append(n.Flags, "--peer-advertise", fronts.Peer, "--gossip-advertise", fronts.Gossip)
		n.Env = append(n.Env, hook.AddrVariable+"="+n.Spare[3])
	}
	return r, nil
}

// Start starts the nodes, and waits until all are ready.
func (r *Rig) Start(ctx context.Context) error {
	if err := r.Cluster.Start(ctx); err != nil {
		return fmt.Errorf("the cluster did not start; was its binary built with -tags chaos? %w", err)
	}
	return nil
}

// Close kills the nodes and ends the network.
func (r *Rig) Close() {
	r.network.Close()
	r.Cluster.Close()
}

// heal undoes every fault. It does not wait for the cluster to recover.
func (r *Rig) heal(ctx context.Context) (err error) {
	r.network.Heal()
	for _, n := range r.Nodes {
		n.Signal(syscall.SIGCONT)
		if n.Running() {
			if _, orderErr := r.order(ctx, n, hook.Orders{}); n.Running() {
				err = errors.Join(err, orderErr)
			}
		}
		err = errors.Join(err, n.Start())
	}
	return err
}

// order replaces a node's orders, and returns how the last ones bit.
func (r *Rig) order(ctx context.Context, n *nodes.Node, orders hook.Orders) (tally hook.Tally, err error) {
	body, err := json.Marshal(orders)
	if err != nil {
		return tally, err
	}
	if body, err = r.post(ctx, n, hook.OrdersPath, body); err != nil {
		return tally, err
	}
	err = json.Unmarshal(body, &tally)
	return tally, err
}

// transfer has a leader hand over.
func (r *Rig) transfer(ctx context.Context, leader *nodes.Node) error {
	_, err := r.post(ctx, leader, hook.TransferPath, nil)
	return err
}

func (r *Rig) post(ctx context.Context, n *nodes.Node, path string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+r.hooks[n]+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := r.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", n.Name, strings.TrimSpace(string(body)))
	}
	return body, err
}
