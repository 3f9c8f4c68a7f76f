// Package checkhttp serves a worker's HTTP API: checks, settlements, forward-auth, health and metrics.
package checkhttp

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"
	"github.com/valyala/fasthttp/fasthttpadaptor"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/identity"
	"github.com/weir-limiter/weir/limiter/wire"
	"github.com/weir-limiter/weir/limiterd/internal/entrypoint"
	"github.com/weir-limiter/weir/limiterd/internal/tcpconn"
)

const (
	// tokenHeader carries the check token in forward-auth, where Authorization is the end client's.
	tokenHeader = "Weir-Token"
	// maxConnections bounds the read buffers, of MaxHeaderBytes each, to 2 GB.
	maxConnections = 32768
	// writeBufferSize holds the response to a batch of 100 checks, so that it takes one write.
	writeBufferSize = 16 << 10
)

// Config has the dependencies and settings of a [Server].
type Config struct {
	Limiter *limiter.Limiter
	Logger  *slog.Logger
	// Metrics serves /metrics.
	Metrics http.Handler
	// IsDraining reports whether the worker is shutting down.
	IsDraining func() bool
	// ObserveLatency receives the duration of a sample of the checks.
	ObserveLatency func(time.Duration)

	// Token, if not empty, is required on every route but health, metrics and the OpenAPI document.
	Token string
	// TLS is nil for plain HTTP.
	TLS     *tls.Config
	Headers wire.HeaderStyle
	// Identity applies to forward-auth, which also trusts loopback.
	Identity identity.Config
	// CORSOrigins may read a rejection by forward-auth with credentials.
	CORSOrigins []wire.Origin
	// Profiling enables /debug/pprof/.
	Profiling bool
}

// Server serves the API on one listener.
type Server struct {
	config    Config
	http      fasthttp.Server
	metrics   fasthttp.RequestHandler
	watchdog  watchdog
	exchanges sync.Pool

	hasServedForwardAuth atomic.Bool
	untrustedGatewayLog  entrypoint.LogThrottle
}

// New returns a server that is ready for [Server.Serve].
func New(config Config) *Server {
	config.Identity.TrustedProxies = slices.Concat(identity.Loopback, config.Identity.TrustedProxies)
	s := &Server{
		config:    config,
		metrics:   fasthttpadaptor.NewFastHTTPHandler(config.Metrics),
		exchanges: sync.Pool{New: func() any { return new(exchange) }},
	}
	s.watchdog.ctx, s.watchdog.stop = context.WithCancel(context.Background())
	s.http = fasthttp.Server{
		Handler:                      s.handle,
		ErrorHandler:                 writeReadError,
		ConnState:                    updateDeadline,
		Logger:                       debugLogger{config.Logger},
		Concurrency:                  maxConnections,
		ReadBufferSize:               entrypoint.MaxHeaderBytes,
		WriteBufferSize:              writeBufferSize,
		MaxRequestBodySize:           wire.MaxBody,
		NoDefaultServerHeader:        true,
		LazyRequestTime:              true,
		CloseOnShutdown:              true,
		DisablePreParseMultipartForm: true,
		SecureErrorLogMessage:        true,
	}
	return s
}

// Serve accepts connections until the listener is closed. The caller must then call [Server.Shutdown].
func (s *Server) Serve(listener net.Listener) error {
	go s.watchdog.run()
	listener = watchedListener{tcpconn.WrapListener(listener), &s.watchdog}
	if s.config.TLS != nil {
		listener = tls.NewListener(listener, s.config.TLS)
	}
	return s.http.Serve(listener)
}

// Shutdown closes the listener and waits for requests in flight until ctx is done.
func (s *Server) Shutdown(ctx context.Context) error {
	defer s.watchdog.stop()
	return s.http.ShutdownWithContext(ctx)
}

func (s *Server) handle(ctx *fasthttp.RequestCtx) {
	defer s.recoverPanic(ctx)
	x := s.exchanges.Get().(*exchange)
	x.RequestCtx = ctx
	x.context = checkContext{exchange: x}
	s.route(x)
	x.RequestCtx = nil
	s.exchanges.Put(x)
}

func (s *Server) route(x *exchange) {
	switch string(x.Path()) {
	case "/check":
		s.handlePost(x, (*Server).handleCheck)
	case "/check/batch":
		s.handlePost(x, (*Server).handleBatch)
	case "/settle":
		s.handlePost(x, (*Server).handleSettle)
	case "/quotas":
		s.handlePost(x, (*Server).handleQuotas)
	case "/forward-auth":
		s.handleForwardAuth(x, (*exchange).writeRejection)
	case "/forward-auth/nginx":
		s.handleForwardAuth(x, (*exchange).writeNginxRejection)
		convertForNginx(x)
	case "/forward-auth/nginx/response":
		s.handleNginxResponse(x)
	case "/healthz":
		x.SetBodyString("ok\n")
	case "/readyz":
		s.handleReadiness(x.RequestCtx)
	case "/metrics":
		s.metrics(x.RequestCtx)
	case "/openapi.json":
		writeJSON(x.RequestCtx, http.StatusOK, openAPIDocument)
	default:
		if s.config.Profiling && bytes.HasPrefix(x.Path(), []byte(profilesPath)) {
			s.handleProfile(x)
			return
		}
		writeFailure(x.RequestCtx, http.StatusNotFound, "not_found", "a worker serves POST /check, /check/batch, /settle and /quotas, and GET /forward-auth, /healthz, /readyz, /metrics and /openapi.json")
	}
}

// recoverPanic confines a panic to its request. Unlike net/http, fasthttp would let it end the process.
func (s *Server) recoverPanic(ctx *fasthttp.RequestCtx) {
	if cause := recover(); cause != nil {
		s.config.Logger.Error("request handler panicked", "cause", cause, "stack", string(debug.Stack()))
		ctx.Response.Reset()
		writeInternalError(ctx)
	}
}

// handlePost checks the method and the token of a route that takes a JSON body, and writes its error.
func (s *Server) handlePost(x *exchange, handler func(*Server, *exchange) error) {
	if !x.IsPost() {
		x.Response.Header.Set("Allow", http.MethodPost)
		writeFailure(x.RequestCtx, http.StatusMethodNotAllowed, "method_not_allowed", "use POST, with a JSON body")
		return
	}
	if !s.requireToken(x) {
		return
	}
	if err := handler(s, x); err != nil {
		s.writeError(x, err)
	}
}

// requireToken reports whether the request is authorized, and writes a 401 if it is not.
func (s *Server) requireToken(x *exchange) bool {
	if s.hasTokenHeader(x) || entrypoint.TokensEqual(identity.ParseBearerToken(x.getHeader("Authorization")), s.config.Token) {
		return true
	}
	x.Response.Header.Set("WWW-Authenticate", "Bearer")
	writeFailure(x.RequestCtx, http.StatusUnauthorized, "unauthorized", "send the worker's --check-token as Authorization: Bearer")
	return false
}

// hasTokenHeader reports whether tokenHeader has the check token, or no token is configured.
func (s *Server) hasTokenHeader(x *exchange) bool {
	return s.config.Token == "" || entrypoint.TokensEqual(x.getHeader(tokenHeader), s.config.Token)
}

func (s *Server) handleReadiness(ctx *fasthttp.RequestCtx) {
	switch {
	case s.config.IsDraining():
		writeFailure(ctx, http.StatusServiceUnavailable, "draining", "the worker is shutting down")
	case !s.config.Limiter.Ready():
		writeFailure(ctx, http.StatusServiceUnavailable, "no_rules", "the worker has no rules yet: it is waiting for --server")
	default:
		ctx.SetBodyString("ready\n")
	}
}

// debugLogger logs fasthttp's messages, which are about clients' broken connections, at debug level.
type debugLogger struct{ logger *slog.Logger }

func (l debugLogger) Printf(format string, args ...any) { l.logger.Debug(fmt.Sprintf(format, args...)) }
