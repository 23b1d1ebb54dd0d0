package serve

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/quorate/quorate/cluster"
	"github.com/quorate/quorate/cmd/quorate/internal/cli"
	"github.com/quorate/quorate/cmd/quorate/internal/human"
	"github.com/quorate/quorate/cmd/quorate/internal/policycmd"
	"github.com/quorate/quorate/internal/secrets"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/node/inflight"
	"github.com/quorate/quorate/policy"
)

type options struct {
	cluster                cluster.Config
	listen, policy         string
	tlsCert, tlsKey        string
	maxLedgerVersion       int
	maxBodyBytes, keyBytes int64
	drainTimeout           time.Duration
	pollInterval           time.Duration
	insecure               bool
	logLevel, logFormat    string
	decisionLog            string
	pprofListen            string
	// given reports whether a flag was set, on the command line or by its variable.
	given func(flag string) bool
}

func newOptions(f *pflag.FlagSet) *options {
	o := &options{given: f.Changed}
	c := &o.cluster
	f.SortFlags = false
	f.StringVar(&o.policy, "policy", "", "the policy `file`, applied when it has changed (default ./quorate.yaml)")
	f.StringVar(&c.DataDir, "data-dir", cli.DefaultDataDir, "the `folder` for this node's identity and ledger")
	f.StringVar(&c.Name, "name", "", "this node's `name` (default the host's)")
	f.StringVar(&c.Region, "region", "", "this node's `region`")
	f.StringVar(&c.LeaderRegion, "leader-region", "", "the `region` that should hold the leader; the same on every node")
	f.BoolVar(&c.Replica, "replica", false, "keep a copy of the ledger, and never vote")
	f.StringVar(&o.listen, "listen", cli.DefaultListen, "the API's `host:port`")
	f.StringVar(&o.tlsCert, "tls-cert", "", "a PEM `file` with the API's certificate chain, reloaded when it changes")
	f.StringVar(&o.tlsKey, "tls-key", "", "a PEM `file` with its private key")
	f.StringVar(&c.PeerListen, "peer-listen", "127.0.0.1:7401", "the `host:port` for Raft and forwarded calls")
	f.StringVar(&c.GossipListen, "gossip-listen", "127.0.0.1:7402", "the `host:port` for discovery, on TCP and UDP")
	f.StringVar(&c.APIAdvertise, "advertise", "", "the `URL` at which callers reach the API (default from --listen)")
	f.StringVar(&c.PeerAdvertise, "peer-advertise", "", "the `host:port` at which others reach --peer-listen")
	f.StringVar(&c.GossipAdvertise, "gossip-advertise", "", "the `host:port` at which others reach --gossip-listen")
	f.StringSliceVar(&c.Join, "join", nil, "gossip `addresses`, with commas; they may include this node's")
	f.IntVar(&c.BootstrapExpect, "bootstrap-expect", 0,
		"the `number` of new nodes that must meet to form a cluster (default 1; with --join, 0: only join)")
	f.DurationVar(&c.RoundTrip, "round-trip", 0, "the longest round trip between two nodes, to fit the timeouts to it")
	f.DurationVar(&c.ElectionTimeout, "election-timeout", 0,
		"how long a leader may be silent (default 250ms, or derived from --round-trip)")
	f.IntVar(&o.maxLedgerVersion, "max-ledger-version", 0,
		"hold the ledger at this `version`, so that an upgrade can be undone (default the newest)")
	f.Var((*byteSize)(&c.SnapshotBytes), "snapshot-bytes",
		"the log to apply between snapshots (default 16MiB to 32MiB, or more for a very large ledger)")
	f.Var((*byteSize)(&o.maxBodyBytes), "gateway-max-body", "the largest request that the gateway takes (default 32MiB)")
	f.DurationVar(&o.pollInterval, "gateway-poll-interval", 0,
		"the shortest pause between two polls of a batch or a background response (default 5s)")
	f.Var((*byteSize)(&o.keyBytes), "key-memory",
		"the memory for one key's requests, at least three times --gateway-max-body (default 320MiB)")
	f.DurationVar(&o.drainTimeout, "drain-timeout", 0,
		"how long calls may go on once the node is told to stop (default each target's max_call)")
	f.BoolVar(&o.insecure, "insecure", false, "allow a listener beyond loopback without its secret")
	f.StringVar(&o.logLevel, "log-level", "info", "the least `level` to log: debug, info, warn or error")
	f.StringVar(&o.logFormat, "log-format", "text", "the log's `format`: text or json")
	f.StringVar(&o.decisionLog, "decision-log", "",
		"append each decision to this `file` as JSON, or with - to standard output; SIGHUP reopens it")
	f.StringVar(&o.pprofListen, "pprof-listen", "", "serve /debug/pprof/ at this loopback `host:port`")
	return o
}

func (o *options) logger(to io.Writer) (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(o.logLevel)) != nil {
		return nil, fmt.Errorf("--log-level %q is unknown; use debug, info, warn or error", o.logLevel)
	}
	handlerOptions := &slog.HandlerOptions{Level: level}
	switch strings.ToLower(o.logFormat) {
	case "text":
		return slog.New(slog.NewTextHandler(to, handlerOptions)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(human.SafeJSON{To: to}, handlerOptions)), nil
	}
	return nil, fmt.Errorf("--log-format %q is unknown; use text or json", o.logFormat)
}

// certificate returns nil for a node that speaks plain HTTP.
func (o *options) certificate(log *slog.Logger) (*tls.Config, error) {
	switch {
	case o.tlsCert == "" && o.tlsKey == "":
		return nil, nil
	case o.tlsCert == "" || o.tlsKey == "":
		return nil, errors.New("--tls-cert and --tls-key go together; give both or neither")
	default:
		return secrets.LoadCertificate(o.tlsCert, o.tlsKey, log)
	}
}

// keyMemory returns the memory allowed for one API key's requests in flight. It is at least three times
// --gateway-max-body, so that two bodies of that size always fit.
func (o *options) keyMemory() int {
	return int(max(cmp.Or(o.keyBytes, inflight.DefaultKeyBytes), 3*o.maxBodyBytes))
}

// byteSize is the value of a flag such as 65536, 64KiB or 32MB.
type byteSize int64

var byteUnits = map[string]int64{
	"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30,
}

func (b *byteSize) Set(text string) error {
	unit := strings.TrimLeft(text, "0123456789")
	// A count of 32 bits cannot overflow an int64, even in the largest unit.
	count, err := strconv.ParseUint(strings.TrimSuffix(text, unit), 10, 32)
	size := byteUnits[strings.ToLower(strings.TrimSpace(unit))]
	if err != nil || size == 0 {
		return errors.New("write a size like 65536, 64KiB or 32MiB")
	}
	*b = byteSize(int64(count) * size)
	return nil
}

func (b *byteSize) String() string { return strconv.FormatInt(int64(*b), 10) }

func (*byteSize) Type() string { return "size" }

const defaultPolicyFile = "quorate.yaml"

var errNoPolicy = errors.New(`there is no policy to enforce. Write one in quorate.yaml; this is the smallest:

targets:
  gpt-4o:
    provider: openai
    limits: {rpm: 500, tpm: 200_000}

Then run "quorate serve" again, or name a file with --policy, or a running cluster with --join`)

// nodeConfig checks the flags, fills in their defaults, and reads the secrets and the policy. It writes no file.
func (o *options) nodeConfig(env *cli.Env) (node.Config, error) {
	log, err := o.logger(env.Stderr)
	config := node.Config{Cluster: o.cluster, MaxVersion: o.maxLedgerVersion, Logger: log}
	switch {
	case err != nil:
		return config, err
	case o.cluster.RoundTrip < 0:
		return config, errors.New("--round-trip cannot be negative")
	case o.pollInterval < 0:
		return config, errors.New("--gateway-poll-interval cannot be negative")
	case o.maxLedgerVersion < 0:
		return config, errors.New("--max-ledger-version cannot be negative")
	}
	c := &config.Cluster
	c.Name = cmp.Or(c.Name, cli.Hostname())
	c.Join = strings.Fields(strings.Join(c.Join, " "))
	if !o.given("bootstrap-expect") && len(c.Join) == 0 {
		c.BootstrapExpect = 1
	}
	config.AdminKey, err = env.Key(cli.AdminKeyVariable)
	if err != nil {
		return config, err
	}
	c.Secrets, err = secrets.Load(cli.ClusterSecretVariable, env.Getenv, log)
	if err != nil {
		return config, err
	}
	if err := o.checkListeners(config); err != nil {
		return config, err
	}
	err = o.loadSeed(env, &config)
	return config, err
}

// loadSeed reads the policy file into config.Seed. The file is optional for a node that has run before or has --join.
func (o *options) loadSeed(env *cli.Env, config *node.Config) error {
	path := cmp.Or(o.policy, defaultPolicyFile)
	isNew := cli.IsUnused(config.Cluster.DataDir)
	// ParseStored skips newer checks, so that an upgraded node still starts with its old file.
	parser := policy.Parser{KeysAreOff: config.AdminKey == ""}
	parse := parser.ParseStored
	if isNew {
		parse = parser.Parse
	}
	seed, err := policycmd.Load(env, path, parse)
	defaultIsAbsent := o.policy == "" && errors.Is(err, fs.ErrNotExist)
	startsAlone := isNew && len(config.Cluster.Join) == 0
	switch {
	case defaultIsAbsent && startsAlone:
		return errNoPolicy
	case defaultIsAbsent:
		return nil
	case err != nil:
		return err
	case startsAlone && config.Cluster.BootstrapExpect == 0:
		return errors.New("with --bootstrap-expect 0 a new node only joins; name a running cluster with --join")
	}
	for _, warning := range seed.Warnings {
		config.Logger.Warn("policy warning", "detail", warning.String())
	}
	config.Seed = seed
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
		config.RereadSeed = func() ([]byte, error) { return policycmd.Read(env, path) }
	}
	return nil
}

var errMissingSecret = errors.New(`make each secret once with "quorate secret FILE", give every node the same, ` +
	"and name the file in the variable with _FILE added; or add --insecure if the network is private")

// checkListeners refuses a listener beyond loopback that lacks its secret. With --insecure it only logs a warning.
func (o *options) checkListeners(config node.Config) error {
	const apiRisk, peerRisk = "spend the budget or change the policy", "join the cluster and rewrite the ledger"
	var errs []error
	for _, l := range []struct {
		flag, address, variable, risk string
		hasSecret                     bool
	}{
		{"--listen", o.listen, cli.AdminKeyVariable, apiRisk, config.AdminKey != ""},
		{"--peer-listen", o.cluster.PeerListen, cli.ClusterSecretVariable, peerRisk, config.Cluster.Secrets != nil},
		{"--gossip-listen", o.cluster.GossipListen, cli.ClusterSecretVariable, peerRisk, config.Cluster.Secrets != nil},
	} {
		host, port, splitErr := net.SplitHostPort(l.address)
		_, portErr := strconv.ParseUint(port, 10, 16)
		switch {
		case splitErr != nil, portErr != nil:
			return fmt.Errorf("%s %q is not an address; write host:port, as in %s", l.flag, l.address, cli.DefaultListen)
		case cli.IsLoopback(host):
		case !l.hasSecret && !o.insecure:
			errs = append(errs, fmt.Errorf("%s %s reaches beyond loopback without %s, so anyone who can connect could %s",
				l.flag, l.address, l.variable, l.risk))
		case !l.hasSecret:
			config.Logger.Warn("anyone who can connect could "+l.risk,
				"flag", l.flag, "address", l.address, "fix", "set "+l.variable)
		case l.flag == "--listen" && o.tlsCert == "":
			config.Logger.Warn("keys cross the network unencrypted, unless a proxy in front ends TLS",
				"address", l.address, "fix", "set --tls-cert and --tls-key")
		}
	}
	if len(errs) > 0 {
		return errors.Join(append(errs, errMissingSecret)...)
	}
	return nil
}
