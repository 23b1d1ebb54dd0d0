package main

import (
	"cmp"
	"errors"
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
	if err := cmp.Or(err, flags.checkNumbers()); err != nil {
		return service.Config{}, err
	}
	config := service.Config{Cluster: flags.node, MaxVersion: flags.maxLedgerVersion, Logger: log}
	if err := p.secure(flags, &config); err != nil {
		return service.Config{}, err
	}
	node := &config.Cluster
	node.Name, node.Version = cmp.Or(node.Name, hostname()), thisBuild().Version
	node.Join = strings.Fields(strings.Join(node.Join, " "))
	if !expectGiven && len(node.Join) == 0 {
		node.BootstrapExpect = 1
	}

	seed, err := p.seed(flags.policy, node.DataDir)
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
	config.Seed = seed
	if info, err := os.Stat(cmp.Or(flags.policy, defaultPolicyFile)); err == nil && info.Mode().IsRegular() {
		config.RereadSeed = func() ([]byte, error) {
			_, text, err := p.readPolicy(cmp.Or(flags.policy, defaultPolicyFile))
			return text, err
		}
	}
	return config, nil
}

func (s *serveFlags) checkNumbers() error {
	switch {
	case s.node.RoundTrip < 0:
		return errors.New("--round-trip cannot be negative")
	case s.maxLedgerVersion < 0:
		return errors.New("--max-ledger-version cannot be negative")
	default:
		return nil
	}
}

// seed loads the policy at path or, without one, the default file. It is nil if there is neither.
// A node that has run before must start with its old file, even if this release checks more.
func (p process) seed(path, dataDir string) (*policy.File, error) {
	parse := policy.ParseStored
	if isUnused(dataDir) {
		parse = policy.Parse
	}
	file, err := p.loadPolicyWith(parse, cmp.Or(path, defaultPolicyFile))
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
func advertisedURL(scheme, given string, bound net.Addr) string {
	if strings.Contains(given, "://") {
		return given
	}
	if tcp, ok := bound.(*net.TCPAddr); ok && given == "" && tcp.IP.IsUnspecified() {
		given = net.JoinHostPort(hostname(), strconv.Itoa(tcp.Port))
	}
	return scheme + "://" + cmp.Or(given, bound.String())
}

func hostname() string {
	if name, err := os.Hostname(); err == nil && name != "" {
		return name
	}
	return "localhost"
}
