package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/quorate/quorate/cluster"
	"github.com/quorate/quorate/cmd/quorate/internal/human"
)

const (
	defaultListen     = "127.0.0.1:7400"
	defaultDataDir    = "quorate-data"
	defaultPolicyFile = "quorate.yaml"
)

type serveFlags struct {
	node                cluster.Config
	listen, policy      string
	tlsCert, tlsKey     string
	maxLedgerVersion    int
	maxBodyBytes        int64
	keyBytes            int64
	drainTimeout        time.Duration
	drainLimited        bool // drainTimeout was given
	insecure            bool
	logLevel, logFormat string
	decisionLog         string
	pprofListen         string
}

func (s *serveFlags) define(f *pflag.FlagSet) {
	f.SortFlags = false
	f.StringVar(&s.policy, "policy", "", "the policy `file`, which is applied when it has changed "+
		"(default ./"+defaultPolicyFile+", if it exists)")
	f.StringVar(&s.node.DataDir, "data-dir", defaultDataDir, "the `folder` that holds this node's identity and ledger")
	f.StringVar(&s.node.Name, "name", "", "this node's `name` (default the host's)")
	f.StringVar(&s.node.Region, "region", "", "this node's `region`")
	f.StringVar(&s.node.LeaderRegion, "leader-region", "", "the `region` that should hold the leader, whenever a voter there is fit")
	f.BoolVar(&s.node.Replica, "replica", false, "keep a copy of the ledger, and never vote")
	f.StringVar(&s.listen, "listen", defaultListen, "the API's `host:port`")
	f.StringVar(&s.tlsCert, "tls-cert", "", "a PEM `file` with the API's certificate chain, reloaded when it changes")
	f.StringVar(&s.tlsKey, "tls-key", "", "a PEM `file` with that certificate's private key")
	f.StringVar(&s.node.PeerListen, "peer-listen", "127.0.0.1:7401", "the `host:port` for Raft and forwarded calls")
	f.StringVar(&s.node.GossipListen, "gossip-listen", "127.0.0.1:7402", "the `host:port` for discovery, on TCP and UDP")
	f.StringVar(&s.node.APIAdvertise, "advertise", "", "the `URL` at which callers reach the API (default from --listen)")
	f.StringVar(&s.node.PeerAdvertise, "peer-advertise", "", "the `host:port` at which other nodes reach --peer-listen")
	f.StringVar(&s.node.GossipAdvertise, "gossip-advertise", "", "the `host:port` at which other nodes reach --gossip-listen")
	f.StringSliceVar(&s.node.Join, "join", nil, "other nodes' gossip `addresses`, with commas")
	f.IntVar(&s.node.BootstrapExpect, "bootstrap-expect", 0, "found a cluster once this `many` new nodes see each other (default 1; with --join, 0: only join)")
	f.DurationVar(&s.node.RoundTrip, "round-trip", 0, "the longest round trip between two nodes, to fit the timeouts to a wide-area network")
	f.DurationVar(&s.node.ElectionTimeout, "election-timeout", 0, "how long a leader may be silent (default 250ms, or derived from --round-trip)")
	f.IntVar(&s.maxLedgerVersion, "max-ledger-version", 0, "hold the ledger at this `version`, so that an upgrade can be undone (default the newest)")
	f.Var((*byteSize)(&s.node.SnapshotBytes), "snapshot-bytes", "how much log to apply between snapshots (default 32MiB, or the last snapshot's size)")
	f.Var((*byteSize)(&s.maxBodyBytes), "gateway-max-body", "the largest request that the gateway takes (default 32MiB)")
	f.Var((*byteSize)(&s.keyBytes), "key-memory", "the memory that one key's requests may take of this node (default 320MiB)")
	f.DurationVar(&s.drainTimeout, "drain-timeout", 0,
		"how long calls under way may go on once the node is told to stop (default each target's max_call)")
	f.BoolVar(&s.insecure, "insecure", false, "allow a listener beyond loopback without its secret")
	f.StringVar(&s.logLevel, "log-level", "info", "the least `level` to log: debug, info, warn or error")
	f.StringVar(&s.logFormat, "log-format", "text", "the log's `format`: text or json")
	f.StringVar(&s.decisionLog, "decision-log", "", "append each decision to this `file` as JSON, or with - to standard output; SIGHUP reopens it")
	f.StringVar(&s.pprofListen, "pprof-listen", "", "serve Go's profiles under /debug/pprof/ at this loopback `host:port`")
}

func (s *serveFlags) logger(to io.Writer) (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(s.logLevel)) != nil {
		return nil, fmt.Errorf("--log-level %q is unknown; use debug, info, warn or error", s.logLevel)
	}
	options := &slog.HandlerOptions{Level: level}
	switch strings.ToLower(s.logFormat) {
	case "text":
		return slog.New(slog.NewTextHandler(to, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(human.SafeJSON{To: to}, options)), nil
	}
	return nil, fmt.Errorf("--log-format %q is unknown; use text or json", s.logFormat)
}

// byteSize is a flag such as 65536, 64KiB or 32MB.
type byteSize int64

var byteUnits = map[string]int64{"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30}

func (b *byteSize) Set(text string) error {
	unit := strings.TrimLeft(text, "0123456789")
	// 32 bits, times the largest unit, fit an int64.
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
