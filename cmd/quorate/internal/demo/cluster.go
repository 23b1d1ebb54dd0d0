package demo

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/quorate/quorate/api"
	"github.com/quorate/quorate/api/client"
	"github.com/quorate/quorate/cluster"
	"github.com/quorate/quorate/internal/policy"
	"github.com/quorate/quorate/internal/service"
)

const (
	clusterSize  = 3
	readyTimeout = 30 * time.Second
	readyPause   = 20 * time.Millisecond
)

// A localCluster is real nodes in this process, each with its own ports and data folder.
type localCluster struct {
	dir    string
	nodes  []node // those that run
	client *client.Client
}

type node struct {
	*service.Service
	name, url string
	server    *http.Server
}

func startCluster(ctx context.Context, source string) (*localCluster, error) {
	seed, err := policy.Parse("demo.yaml", []byte(source))
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "quorate-demo-")
	if err != nil {
		return nil, err
	}
	c := &localCluster{dir: dir}
	if err := c.found(ctx, seed); err != nil {
		return nil, errors.Join(err, c.close())
	}
	return c, nil
}

func (c *localCluster) found(ctx context.Context, seed *policy.File) (err error) {
	var join, urls []string
	for i := range clusterSize {
		name := fmt.Sprintf("n%d", i+1)
		n, err := startNode(seed, cluster.Config{Name: name, DataDir: filepath.Join(c.dir, name), BootstrapExpect: clusterSize, Join: join})
		if err != nil {
			return err
		}
		c.nodes, join, urls = append(c.nodes, n), append(join, n.gossipAddr()), append(urls, n.url)
	}
	if c.client, err = client.New(client.Config{Addrs: urls}); err != nil {
		return err
	}
	return c.awaitReady(ctx)
}

func startNode(seed *policy.File, config cluster.Config) (node, error) {
	log := slog.New(slog.DiscardHandler)
	opened, err := service.Open(service.Config{Cluster: config, Seed: seed, Logger: log})
	if err != nil {
		return node{}, err
	}
	server := api.NewServer(opened, log)
	url, err := serveOnLoopback(server)
	if err != nil {
		return node{}, errors.Join(err, opened.Close())
	}
	return node{opened, config.Name, url, server}, nil
}

// serveOnLoopback serves on a free port until the server is closed.
func serveOnLoopback(server *http.Server) (url string, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	go func() { _ = server.Serve(listener) }() // an early end shows as failed calls
	return "http://" + listener.Addr().String(), nil
}

func (n node) gossipAddr() string {
	members := n.Cluster().Members
	return members[slices.IndexFunc(members, func(m cluster.Member) bool { return m.Name == n.name })].GossipAddr
}

// stop cuts off the node's callers, waiting ones too, so that they have to find another node.
func (n node) stop() error {
	return errors.Join(n.server.Close(), n.Close())
}

// awaitReady waits until every running node can get a commit.
func (c *localCluster) awaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	for _, n := range c.nodes {
		for err := n.Ready(ctx); err != nil; err = n.Ready(ctx) {
			if !sleep(ctx, readyPause) {
				return fmt.Errorf("%s is not ready: %w", n.name, err)
			}
		}
	}
	return nil
}

// leader waits for a node that says that it leads.
func (c *localCluster) leader(ctx context.Context) (node, error) {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	for {
		for _, n := range c.nodes {
			if n.Cluster().Leader == n.name {
				return n, nil
			}
		}
		if !sleep(ctx, readyPause) {
			return node{}, fmt.Errorf("no node leads: %w", ctx.Err())
		}
	}
}

// replaceLeader stops the leader for good, and says what came of it.
func (c *localCluster) replaceLeader(ctx context.Context) (string, error) {
	old, err := c.leader(ctx)
	if err != nil {
		return "", err
	}
	began := time.Now()
	c.nodes = slices.DeleteFunc(c.nodes, func(n node) bool { return n == old })
	if err := errors.Join(old.stop(), c.awaitReady(ctx)); err != nil {
		return "", err
	}
	took := time.Since(began)
	next, err := c.leader(ctx)
	return fmt.Sprintf("Stopped the leader, %s. Within %s, %s had taken over.", old.name, brief(took), next.name), err
}

func (c *localCluster) close() (err error) {
	if c.client != nil {
		c.client.Close()
	}
	for _, n := range c.nodes {
		err = errors.Join(err, n.stop())
	}
	return errors.Join(err, os.RemoveAll(c.dir))
}
