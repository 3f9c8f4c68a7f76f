// Package proxy is a worker's rate-limiting reverse proxy.
package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/internal/bufferpool"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/guard"
	"github.com/weir-limiter/weir/limiter/httplimit"
	"github.com/weir-limiter/weir/limiter/identity"
	"github.com/weir-limiter/weir/limiter/wire"
	"github.com/weir-limiter/weir/limiterd/internal/entrypoint"
)

// Config has the dependencies and settings of a [Server].
type Config struct {
	Limiter guard.Limiter
	Logger  *slog.Logger
	// ObserveLatency receives the duration of a sample of the checks.
	ObserveLatency func(time.Duration)

	// Upstream is a result of [ParseUpstream].
	Upstream *url.URL
	// TLS is nil for plain HTTP.
	TLS         *tls.Config
	Headers     wire.HeaderStyle
	Identity    identity.Config
	CORSOrigins []wire.Origin
	// LLM meters the tokens of OpenAI's and Anthropic's APIs.
	LLM bool
}

// Server is [httplimit.Middleware] in front of a reverse proxy. It serves HTTP/1 and HTTP/2, also without TLS.
type Server struct {
	config    Config
	transport *transport
	http      http.Server
	// inFlight includes websockets, which http.Server stops tracking. cancelRequests ends them.
	inFlight       sync.WaitGroup
	cancelRequests context.CancelFunc

	invalidCostCount, estimatedCallCount atomic.Uint64
	invalidCostLog, upstreamErrorLog     entrypoint.LogThrottle
}

// New returns a server that is ready for [Server.Serve].
func New(config Config) *Server {
	baseCtx, cancelRequests := context.WithCancel(context.Background())
	s := &Server{config: config, transport: newTransport(baseCtx, config.Upstream), cancelRequests: cancelRequests}
	debugLog := slog.NewLogLogger(config.Logger.Handler(), slog.LevelDebug)
	options := httplimit.Options{
		Identity:    config.Identity,
		Headers:     config.Headers,
		CORSOrigins: config.CORSOrigins,
	}
	handler := s.newHandler(timedLimiter{config.Limiter, config.ObserveLatency}, options, &httputil.ReverseProxy{
		Rewrite:        s.rewriteRequest,
		ModifyResponse: s.modifyResponse,
		ErrorHandler:   s.writeUpstreamError,
		Transport:      s.transport,
		BufferPool:     new(bufferpool.Pool),
		ErrorLog:       debugLog,
	})
	s.http = http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			s.inFlight.Add(1)
			defer s.inFlight.Done()
			handler.ServeHTTP(w, r)
		}),
		BaseContext:       func(net.Listener) context.Context { return baseCtx },
		Protocols:         new(http.Protocols),
		TLSConfig:         config.TLS.Clone(),
		ErrorLog:          debugLog,
		ReadHeaderTimeout: entrypoint.ReadTimeout,
		IdleTimeout:       entrypoint.IdleTimeout,
		MaxHeaderBytes:    entrypoint.MaxHeaderBytes,
	}
	s.http.Protocols.SetHTTP1(true)
	s.http.Protocols.SetHTTP2(true)
	s.http.Protocols.SetUnencryptedHTTP2(true)
	return s
}

// Serve accepts connections until [Server.Shutdown].
func (s *Server) Serve(listener net.Listener) error {
	if s.config.TLS != nil {
		return s.http.ServeTLS(listener, "", "")
	}
	return s.http.Serve(listener)
}

// Shutdown waits for requests in flight until ctx is done. Then it cancels the rest, and waits for their settlement.
func (s *Server) Shutdown(ctx context.Context) error {
	err := s.http.Shutdown(ctx)
	s.cancelRequests()
	_ = s.http.Close()
	s.inFlight.Wait()
	s.transport.closeIdleConnections()
	return err
}

func (s *Server) rewriteRequest(r *httputil.ProxyRequest) {
	upstream := s.config.Upstream
	r.Out.URL.RawQuery = r.In.URL.RawQuery // ReverseProxy has dropped the parameters that it can't parse
	r.SetURL(upstream)
	// net/url would encode a path with an unescaped byte again, and so turn its %2F into a slash.
	// Opaque is sent as it is, unless it starts with two slashes.
	if rawPath := r.In.URL.RawPath; rawPath != "" && !strings.HasPrefix(rawPath, "//") {
		r.Out.URL.Opaque = strings.TrimSuffix(upstream.EscapedPath(), "/") + rawPath
	}
	if r.Out.Body != nil {
		r.Out.Body = &clientBody{ReadCloser: r.Out.Body}
	}
	if upstream.Scheme != "https" { // over TLS, Host must match the server name of the handshake
		r.Out.URL.Scheme = "http"
		r.Out.Host = r.In.Host
	}
	s.setForwardedHeaders(r)
}

// setForwardedHeaders extends the forwarding headers of a trusted proxy, and replaces those of any other peer.
func (s *Server) setForwardedHeaders(r *httputil.ProxyRequest) {
	if !s.config.Identity.Trusts(identity.ParsePeer(r.In.RemoteAddr)) {
		r.SetXForwarded()
		return
	}
	r.Out.Header["X-Forwarded-For"] = r.In.Header["X-Forwarded-For"]
	r.SetXForwarded()
	for _, name := range []string{"X-Forwarded-Host", "X-Forwarded-Proto", "Forwarded"} {
		if values := r.In.Header[name]; values != nil {
			r.Out.Header[name] = values
		}
	}
}

// clientBody records an error in reading the client's body. That must not count as an upstream error,
// which is refunded although the upstream may have done the work.
type clientBody struct {
	io.ReadCloser
	hasFailed atomic.Bool
	// isComplete makes io.EOF permanent. The transport reads once more after the last byte, by when the server may have
	// closed the body to start the response. That error would make the transport cut the response off.
	isComplete bool
}

func (b *clientBody) Read(p []byte) (int, error) {
	if b.isComplete {
		return 0, io.EOF
	}
	n, err := b.ReadCloser.Read(p)
	b.isComplete = err == io.EOF
	if err != nil && err != io.EOF && !errors.Is(err, http.ErrBodyReadAfterClose) {
		b.hasFailed.Store(true)
	}
	return n, err
}

// writeUpstreamError responds when the outgoing request r got no response.
func (s *Server) writeUpstreamError(w http.ResponseWriter, r *http.Request, err error) {
	status := http.StatusBadGateway
	failure := wire.Failure{Code: "bad_gateway", Message: "the upstream service did not respond"}
	if body, ok := r.Body.(*clientBody); ok && body.hasFailed.Load() {
		status = http.StatusBadRequest
		failure = wire.Failure{Code: wire.InvalidRequest, Message: "body: malformed or truncated"}
	} else if r.Context().Err() == nil {
		s.upstreamErrorLog.Warn(s.config.Logger, "upstream request failed", "error", err)
	}
	s.writeFailure(w, r, status, failure.JSON())
}

func (s *Server) writeFailure(w http.ResponseWriter, r *http.Request, status int, body []byte) {
	wire.SetCORS(w.Header(), r.Header.Get("Origin"), s.config.CORSOrigins)
	w.Header().Set("Content-Type", wire.ContentType)
	w.WriteHeader(status)
	_, _ = w.Write(body)
}

// timedLimiter measures a sample of the checks. It omits queued ones, whose wait is deliberate.
type timedLimiter struct {
	guard.Limiter
	observeLatency func(time.Duration)
}

func (t timedLimiter) Check(ctx context.Context, request limiter.Request) (limiter.Decision, error) {
	if rand.N(entrypoint.LatencySampleInterval) != 0 {
		return t.Limiter.Check(ctx, request)
	}
	startedAt := time.Now()
	decision, err := t.Limiter.Check(ctx, request)
	if !decision.Queued {
		t.observeLatency(time.Since(startedAt))
	}
	return decision, err
}
