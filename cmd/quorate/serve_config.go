package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/quorate/quorate/internal/policy"
	"github.com/quorate/quorate/internal/service"
)

const smallestPolicy = `targets:
  gpt-4o:
    provider: openai
    limits: {rpm: 500, tpm: 200_000}`

var errNoPolicy = errors.New("there is no policy to enforce. Write one in " + defaultPolicyFile + "; this is the smallest:\n\n" +
	smallestPolicy + "\n\nThen run \"quorate serve\" again, or name a file with --policy, or a running cluster with --join")

// configure checks the flags and fills in their defaults. It changes nothing on disk.
func (p process) configure(flags serveFlags, expectGiven bool) (service.Config, error) {
	log, err := flags.logger(p.stderr)
	if err := cmp.Or(err, p.refuseSecrets(), flags.checkListeners()); err != nil {
		return service.Config{}, err
	}
	node := flags.node
	node.Name, node.Version = cmp.Or(node.Name, hostname()), thisBuild().Version
	node.Join = strings.Fields(strings.Join(node.Join, " "))
	if !expectGiven && len(node.Join) == 0 {
		node.BootstrapExpect = 1
	}

	seed, err := p.seed(flags.policy)
	if err != nil {
		return service.Config{}, err
	}
	if len(node.Join) == 0 && isUnused(node.DataDir) {
		if seed == nil {
			return service.Config{}, errNoPolicy
		}
		if node.BootstrapExpect == 0 {
			return service.Config{}, errors.New("with --bootstrap-expect 0 a new node only joins; name a running cluster with --join")
		}
	}
	if seed != nil {
		for _, warning := range seed.Warnings {
			log.Warn("policy warning", "detail", warning.String())
		}
	}
	return service.Config{Cluster: node, Seed: seed, Logger: log}, nil
}

// refuseSecrets keeps an operator from believing that a node is protected.
func (p process) refuseSecrets() error {
	for _, name := range []string{"QUORATE_ADMIN_KEY", "QUORATE_CLUSTER_SECRET"} {
		if p.getenv(name) != "" {
			return fmt.Errorf("%s is set, but this version cannot enforce it; unset it, and keep the node on loopback or a private network", name)
		}
	}
	return nil
}

func (s *serveFlags) checkListeners() error {
	for _, listener := range []struct{ flag, address string }{
		{"--listen", s.listen}, {"--peer-listen", s.node.PeerListen}, {"--gossip-listen", s.node.GossipListen},
	} {
		host, port, err := net.SplitHostPort(listener.address)
		if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
			return fmt.Errorf("%s %q is not an address; write host:port, as in %s", listener.flag, listener.address, defaultListen)
		}
		if !s.insecure && !strings.EqualFold(host, "localhost") && !net.ParseIP(host).IsLoopback() {
			return fmt.Errorf("%s %s reaches beyond loopback, and anyone who can connect could spend or change the budget; add --insecure if the network is private",
				listener.flag, listener.address)
		}
	}
	return nil
}

// seed loads the policy at path or, without one, the default file. It is nil if there is neither.
func (p process) seed(path string) (*policy.File, error) {
	file, err := p.loadPolicy(cmp.Or(path, defaultPolicyFile))
	if path == "" && errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return file, err
}

// isUnused reports whether no node has run in dir. Any other trouble with it is the node's to report.
func isUnused(dir string) bool {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	// A fresh volume is not quite empty.
	return !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() != "lost+found" && e.Name()[0] != '.' })
}

// advertisedURL completes the URL that was given, or makes one from the address that was bound.
func advertisedURL(given string, bound net.Addr) string {
	if strings.Contains(given, "://") {
		return given
	}
	if tcp, ok := bound.(*net.TCPAddr); ok && given == "" && tcp.IP.IsUnspecified() {
		given = net.JoinHostPort(hostname(), strconv.Itoa(tcp.Port))
	}
	return "http://" + cmp.Or(given, bound.String())
}

func hostname() string {
	if name, err := os.Hostname(); err == nil && name != "" {
		return name
	}
	return "localhost"
}
