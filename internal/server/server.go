// Package server assembles all that a node serves over HTTP: the API, the gateway, the overview, the
// metrics and the dashboard.
//
// The caller must:
//
//  1. Call [New] soon after opening the node, since history and counts begin there, and serve the
//     result on a listener of its own.
//  2. To stop, Drain the node, Close the server, and then close the node.
package server

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"os"
	"time"

	"github.com/quorate/quorate/api"
	"github.com/quorate/quorate/internal/dashboard"
	"github.com/quorate/quorate/internal/decisions"
	"github.com/quorate/quorate/internal/gateway"
	"github.com/quorate/quorate/internal/metrics"
	"github.com/quorate/quorate/internal/overview"
	"github.com/quorate/quorate/internal/service"
)

// settleTimeout is how long the gateway's last settles may take.
const settleTimeout = 2 * time.Second

// Config says what to serve. Its zero value logs nothing.
type Config struct {
	Logger *slog.Logger
	// Gateway has Logger and the process's environment unless it names others.
	Gateway gateway.Config
	// DecisionLog, if set, gets a line for each decision. It is not closed.
	DecisionLog io.Writer
}

// Server is a node's HTTP server, with what runs behind it.
type Server struct {
	*http.Server
	log            *slog.Logger
	relay          *gateway.Gateway
	recorder       *overview.Recorder
	closeDecisions func()
}

// New returns a server that is not yet serving.
func New(node *service.Service, cfg Config) *Server {
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	if cfg.Gateway.Logger == nil {
		cfg.Gateway.Logger = cfg.Logger
	}
	if cfg.Gateway.Getenv == nil {
		cfg.Gateway.Getenv = os.Getenv
	}
	s := &Server{log: cfg.Logger, relay: gateway.New(node, cfg.Gateway), recorder: overview.Start(node), closeDecisions: func() {}}
	if cfg.DecisionLog != nil {
		s.closeDecisions = decisions.Open(node, cfg.DecisionLog, cfg.Logger)
	}
	views := api.Views{Overview: s.recorder, Metrics: metrics.New(node, s.recorder.Caches), Dashboard: dashboard.Handler()}
	s.Server = api.NewServer(node, views, cfg.Logger)
	s.Handler = s.relay.Before(s.Handler)
	return s
}

// Close gives the requests under way so long to finish, while the node can still commit them, and
// then cuts them off and stops all that New started. Call it once.
func (s *Server) Close(patience time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := s.Shutdown(ctx); err != nil {
		s.log.Warn("cutting off the requests that are left", "error", errors.Join(err, s.Server.Close()))
	}
	ctx, cancel = context.WithTimeout(context.Background(), settleTimeout)
	defer cancel()
	s.relay.Close(ctx)
	s.recorder.Close()
	s.closeDecisions()
}
