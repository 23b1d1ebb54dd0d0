// Package serve holds the commands that are run on a node's own host: serve, health and secret.
//
// The serve command checks its flags before it touches the disk or the network, so a mistake leaves nothing behind.
package serve

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/quorate/internal/cli"
	"github.com/quorate/quorate/cmd/quorate/server"
	"github.com/quorate/quorate/gateway"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/node/inflight"
)

// failedDrainTimeout bounds how long a failed node waits for calls under way, so that it can be restarted soon.
const failedDrainTimeout = 6 * time.Second

// Commands returns serve, health and secret. A node reports version to the other members.
func Commands(env *cli.Env, version string) []*cobra.Command {
	return []*cobra.Command{serveCommand(env, version), healthCommand(env), secretCommand(env)}
}

func serveCommand(env *cli.Env, version string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a node",
		Long: `Run a node. QUORATE_ADMIN_KEY turns keys on, and QUORATE_CLUSTER_SECRET authenticates and encrypts the
nodes' own traffic. A listener beyond loopback needs its secret, and a peer or gossip listener on every
interface needs an address to advertise. --bootstrap-expect is ignored once the node has a cluster.

On SIGINT or SIGTERM the node lets its calls finish, and a second signal cuts them short. A node that
fails gives them 6 s, and exits with 1.`,
		Example: "  quorate serve --policy quorate.yaml",
		Args:    cli.NoArgs,
	}
	opts := newOptions(cmd.Flags())
	opts.cluster.Version = version
	cmd.RunE = func(*cobra.Command, []string) error {
		config, err := opts.nodeConfig(env)
		if err != nil {
			return err
		}
		return run(cmd.Context(), env, opts, config)
	}
	return cmd
}

// run serves a node until ctx ends or the node fails.
func run(ctx context.Context, env *cli.Env, opts *options, config node.Config) error {
	log := config.Logger
	certificate, err := opts.certificate(log)
	if err != nil {
		return err
	}
	// Listen before opening the node, so that a port in use fails before a data folder is made or a cluster is joined.
	listener, err := net.Listen("tcp", opts.listen)
	if err != nil {
		return fmt.Errorf("%w; stop what uses the address, or choose another with --listen", err)
	}
	defer listener.Close()
	config.Inflight = inflight.New(opts.keyMemory(), log)
	listener = config.Inflight.Listen(listener)
	defer followLiveHeap()()
	scheme := "http"
	if certificate != nil {
		scheme = "https"
		listener = tls.NewListener(listener, certificate)
	}
	url := scheme + "://" + listener.Addr().String()
	config.Cluster.APIAdvertise = advertisedURL(scheme, config.Cluster.APIAdvertise, listener.Addr())

	stopProfiles, err := serveProfiles(opts.pprofListen, log)
	if err != nil {
		return err
	}
	defer stopProfiles()
	decisions, closeDecisions, err := openDecisionLog(opts.decisionLog, env.Stdout, log)
	if err != nil {
		return err
	}
	defer closeDecisions()
	service, err := node.Open(config)
	if err != nil {
		return err
	}
	httpServer := server.New(service, server.Config{
		Logger: log, DecisionLog: decisions,
		Gateway: gateway.Config{Getenv: env.Getenv, MaxBodyBytes: opts.maxBodyBytes, PollInterval: opts.pollInterval},
	})
	served := make(chan error, 1)
	go func() { served <- httpServer.Serve(listener) }()
	log.Info("serving", "url", url, "dashboard", strings.TrimSuffix(config.Cluster.APIAdvertise, "/")+"/",
		"name", config.Cluster.Name, "data_dir", config.Cluster.DataDir, "version", config.Cluster.Version,
		"keys", config.AdminKey != "", "peers_encrypted", config.Cluster.Secrets != nil)

	force := env.Signals.Force(func() { log.Info("a second signal stops at once") })
	var failure error
	select {
	case <-ctx.Done():
		log.Info("stopping once the calls under way have finished")
	case <-service.Done():
		failure = fmt.Errorf("the node stopped: %w", service.Err())
	case err := <-served:
		failure = fmt.Errorf("serving %s: %w", url, err)
	}
	drain, cancel := opts.drainContext(force, failure != nil)
	defer cancel()
	httpServer.Stop(drain)
	if err := errors.Join(failure, service.Close()); err != nil {
		return err
	}
	log.Info("stopped")
	return nil
}

// drainContext bounds the wait for calls under way. It adds a deadline only after a failure or with --drain-timeout.
func (o *options) drainContext(ctx context.Context, failed bool) (context.Context, context.CancelFunc) {
	limited := o.given("drain-timeout")
	switch {
	case failed && (!limited || o.drainTimeout > failedDrainTimeout):
		return context.WithTimeout(ctx, failedDrainTimeout)
	case limited:
		return context.WithTimeout(ctx, o.drainTimeout)
	default:
		return context.WithCancel(ctx)
	}
}

// advertisedURL adds a missing scheme to given, the value of --advertise. If given is empty, it uses bound instead.
func advertisedURL(scheme, given string, bound net.Addr) string {
	if strings.Contains(given, "://") {
		return given
	}
	if tcp, ok := bound.(*net.TCPAddr); ok && given == "" && tcp.IP.IsUnspecified() {
		given = net.JoinHostPort(cli.Hostname(), strconv.Itoa(tcp.Port))
	}
	return scheme + "://" + cmp.Or(given, bound.String())
}
