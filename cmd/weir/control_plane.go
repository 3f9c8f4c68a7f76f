package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/internal/tlsreload"
	"github.com/weir-limiter/weir/limiter/identity"
	"github.com/weir-limiter/weir/server"
	"github.com/weir-limiter/weir/server/api"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/fleet/alerts"
	"github.com/weir-limiter/weir/store"
	"github.com/weir-limiter/weir/web"
)

const (
	// drainTimeout is how long requests in flight may run at shutdown. With the worker's own drain in `weir up`,
	// it stays below the 30 s that Kubernetes allows by default.
	drainTimeout = 10 * time.Second
	// maxConnections bounds memory and file descriptors. It excludes websockets, which are limited per credential.
	maxConnections = 32_768
	// maxListeners is the public listener and the loopback one of `weir up`.
	maxListeners = 2
)

// controlPlaneFlags are shared by `weir up` and `weir serve`.
type controlPlaneFlags struct {
	Listen      string     `default:"127.0.0.1:8080" placeholder:"ADDR" help:"The address of the console, the API and the workers' websockets (default: ${default})."`
	AdminToken  string     `placeholder:"TOKEN" help:"An admin token that you choose. Without one, the first start generates one."`
	WorkerToken string     `placeholder:"TOKEN" help:"The same for workers."`
	Webhook     string     `placeholder:"URL" help:"The URL that receives alerts, until the alert settings replace it."`
	HistoryDays uint8      `default:"30" placeholder:"DAYS" help:"How long refusal history and demand are kept, from 1 to 255 days (default: ${default})."`
	LogLevel    slog.Level `default:"info" help:"One of debug, info, warn and error."`
	OIDC        oidcFlags  `embed:"" prefix:"oidc-" group:"Single sign-on"`
}

// controlPlaneConfig adds the settings that the two commands declare differently.
type controlPlaneConfig struct {
	controlPlaneFlags
	database        string
	tlsCert, tlsKey string
	trustedProxies  []identity.Network
	rolloutTimeout  time.Duration
}

// controlPlane is a running server.
type controlPlane struct {
	service *server.Service
	logger  *slog.Logger
	url     string
	// generatedTokens is empty except at a database's first start.
	generatedTokens auth.BootstrapTokens

	store       *store.Store
	httpServer  *http.Server
	serveErrors chan error
	stopService func()
}

func startControlPlane(ctx context.Context, config controlPlaneConfig) (_ *controlPlane, err error) {
	plane := &controlPlane{logger: newLogger(config.LogLevel), serveErrors: make(chan error, maxListeners)}
	slog.SetDefault(plane.logger)
	config.Webhook = strings.TrimSpace(config.Webhook)
	if err := alerts.ValidateWebhook(config.Webhook); err != nil {
		return nil, fmt.Errorf("--webhook: %w", err)
	}
	if err := config.OIDC.validate(); err != nil {
		return nil, err
	}
	listener, err := plane.listen(config)
	if err != nil {
		return nil, err
	}
	plane.store, err = store.Open(ctx, config.database)
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	plane.service, err = server.New(ctx, server.Config{
		Store:            plane.store,
		Logger:           plane.logger,
		Webhook:          config.Webhook,
		HistoryRetention: time.Duration(config.HistoryDays) * 24 * time.Hour,
		TrustedProxies:   config.trustedProxies,
		RolloutTimeout:   config.rolloutTimeout,
	})
	if err == nil {
		err = plane.bootstrapTokens(ctx, config)
	}
	if err != nil {
		return nil, errors.Join(err, listener.Close(), plane.store.Close())
	}
	config.OIDC.applyTo(plane.service.Auth)
	plane.stopService = plane.service.Start()
	plane.httpServer = &http.Server{
		Handler:           api.New(api.Config{Service: plane.service, Console: web.New(plane.service), Logger: plane.logger}),
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       time.Minute,      // the API's limit for a body
		WriteTimeout:      10 * time.Minute, // a large usage export to a slow client
		IdleTimeout:       5 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ConnState:         newConnectionLimiter(maxConnections),
		ErrorLog:          slog.NewLogLogger(plane.logger.Handler(), slog.LevelWarn),
	}
	plane.serve(listener)
	return plane, nil
}

// bootstrapTokens prints generated tokens immediately, because they cannot be read again if a later step fails.
func (p *controlPlane) bootstrapTokens(ctx context.Context, config controlPlaneConfig) (err error) {
	p.generatedTokens, err = p.service.Auth.Bootstrap(ctx, auth.BootstrapTokens{Admin: config.AdminToken, Worker: config.WorkerToken})
	if err != nil || p.generatedTokens == (auth.BootstrapTokens{}) {
		return err
	}
	fmt.Print("\nThis first start generated these tokens. Save them: they are not shown again.\n\n")
	if p.generatedTokens.Admin != "" {
		fmt.Printf("  Admin token   %s   (signs in to the console, and calls the API)\n", p.generatedTokens.Admin)
	}
	if p.generatedTokens.Worker != "" {
		fmt.Printf("  Worker token  %s   (for limiterd --token)\n", p.generatedTokens.Worker)
	}
	fmt.Println()
	return nil
}

// newConnectionLimiter returns an [http.Server.ConnState] hook that closes new connections beyond limit.
func newConnectionLimiter(limit int64) func(net.Conn, http.ConnState) {
	var openCount atomic.Int64
	return func(conn net.Conn, state http.ConnState) {
		if state == http.StateClosed || state == http.StateHijacked {
			openCount.Add(-1)
		} else if state == http.StateNew && openCount.Add(1) > limit {
			_ = conn.Close()
		}
	}
}

func (p *controlPlane) serve(listener net.Listener) {
	go func() { p.serveErrors <- p.httpServer.Serve(listener) }()
}

// listen binds config.Listen, and sets p.url.
func (p *controlPlane) listen(config controlPlaneConfig) (net.Listener, error) {
	tlsConfig, err := tlsreload.NewConfig(config.tlsCert, config.tlsKey, p.logger)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", config.Listen)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	address := listener.Addr().(*net.TCPAddr)
	host := replaceWildcardHost(address.String())
	if tlsConfig != nil {
		p.url = "https://" + host
		return tls.NewListener(listener, tlsConfig), nil
	}
	p.url = "http://" + host
	if !address.IP.IsLoopback() {
		p.logger.Warn("tokens and passwords cross the network unencrypted, unless a proxy or mesh adds TLS: see --tls-cert", "listen", config.Listen)
	}
	return listener, nil
}

var wildcardHostPattern = regexp.MustCompile(`(^|//)(\[::\]|0\.0\.0\.0):`)

// replaceWildcardHost turns a listener's address or URL into one that a local client can connect to.
func replaceWildcardHost(address string) string {
	return wildcardHostPattern.ReplaceAllString(address, "${1}localhost:")
}

// waitForShutdown returns nil when ctx is done, or the error of a listener that fails.
func (p *controlPlane) waitForShutdown(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case err := <-p.serveErrors:
		return err
	}
}

// stop drains the requests in flight, closes the websockets, and stores the workers' reports.
func (p *controlPlane) stop() error {
	ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
	defer cancel()
	if err := p.httpServer.Shutdown(ctx); err != nil {
		p.logger.Warn("requests were still in flight at shutdown", "error", errors.Join(err, p.httpServer.Close()))
	}
	p.stopService()
	return p.store.Close()
}
