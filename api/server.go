package api

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"

	"github.com/gin-gonic/gin"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/history"
)

// Config is what a Server serves, and to whom.
type Config struct {
	Backend Backend
	History *history.Log
	// Metrics answers /metrics. The query parameter owner must leave out other names' figures.
	Metrics http.Handler
	// Tokens are the callers that are let in. With none the node is open: every
	// caller is an operator.
	Tokens []Token
	// TLS, if set, makes Serve speak HTTPS.
	TLS    *tls.Config
	Limits Limits
	Logger *slog.Logger
	// TraceURL is what the dashboard makes its links to traces from.
	TraceURL string
}

// Server is the HTTP side of one node.
type Server struct {
	backend Backend
	history *history.Log
	metrics http.Handler
	log     *slog.Logger
	secure  bool

	traceURL string

	router *gin.Engine
	http   *http.Server
	keys   keyring

	waits, streams, eventReaders *quota
	requests                     *quota // of every kind, each of which keeps a connection
	budget                       budget
	overview                     sharedOverview
	connections                  *connections

	// staying ends when the node begins to leave.
	staying  context.Context
	withdraw context.CancelFunc
	// serving is the parent of every request's context. Ending it is what makes
	// waiting calls, streams and event readers let go.
	serving     context.Context
	stopServing context.CancelFunc
	// handlers is held for reading by each stream, because net/http forgets a
	// connection once it is hijacked and would not wait for it.
	handlers sync.RWMutex
}

var errLeaving = wire.Problemf(wire.CodeUnavailable, "this node is leaving: repeat the call on another node")

func init() { gin.SetMode(gin.ReleaseMode) }

// New returns a server that is ready to Serve.
func New(cfg Config) (*Server, error) {
	limits := cfg.Limits.withDefaults()
	s := &Server{
		backend: cfg.Backend,
		history: cfg.History,
		metrics: cfg.Metrics,
		log:     cmp.Or(cfg.Logger, slog.Default()),
		secure:  cfg.TLS != nil,

		traceURL: cfg.TraceURL,
	}
	s.waits = newQuota("waiting REST calls", limits.Waits, &s.keys.teams)
	s.streams = newQuota("client streams", limits.Streams, &s.keys.teams)
	s.eventReaders = newQuota("event readers", limits.EventReaders, &s.keys.teams)
	// A few are left over, so that a new connection can always say whose it is.
	s.requests = newQuota("requests in progress", limits.Connections-max(1, limits.Connections/100), &s.keys.teams)
	s.budget.limit, s.budget.log = limits.Bytes, s.log
	if err := s.SetTokens(cfg.Tokens); err != nil {
		return nil, err
	}
	s.staying, s.withdraw = context.WithCancel(context.Background())
	s.serving, s.stopServing = context.WithCancel(context.Background())
	s.connections = newConnections(limits.Connections, s.streams)
	s.router = s.newRouter()
	s.http = &http.Server{
		Handler:           s.router,
		TLSConfig:         cfg.TLS,
		BaseContext:       func(net.Listener) context.Context { return s.serving },
		ConnState:         s.connections.track,
		ConnContext:       withConn,
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       requestTimeout,
		WriteTimeout:      answerTimeout,
		IdleTimeout:       idleTimeout,
		ErrorLog:          slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
	}
	return s, nil
}

// Serve answers the connections of listener, and closes it. It returns nil
// after Shutdown or Close.
func (s *Server) Serve(listener net.Listener) error {
	var err error
	if s.secure {
		err = s.http.ServeTLS(listener, "", "")
	} else {
		err = s.http.Serve(listener)
	}
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}

// Withdraw makes /readyz fail, so that load balancers look elsewhere, and tells
// the clients that are connected. Calls are still served.
func (s *Server) Withdraw() { s.withdraw() }

func (s *Server) leaving() bool { return s.staying.Err() != nil }

// Shutdown answers waiting calls with 503 and closes streams, so that clients
// fail over. It waits for those answers to leave, until ctx ends.
func (s *Server) Shutdown(ctx context.Context) {
	s.Withdraw()
	s.stopServing()
	_ = s.http.Shutdown(ctx) // Close ends whatever outlasted ctx.
	s.Close()
}

// Close drops every connection at once.
func (s *Server) Close() {
	_ = s.http.Close() // It can only fail to close a listener that is closed.
	s.stopServing()
	s.handlers.Lock()
	defer s.handlers.Unlock()
	s.withdraw()
}
