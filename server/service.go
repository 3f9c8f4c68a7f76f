// Package server is the control plane's service: rules, overrides, trials, history and the audit log. The REST API
// and the console both call it, and contain no business logic.
package server

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"

	"github.com/weir-limiter/weir/internal/periodic"
	"github.com/weir-limiter/weir/internal/wakeup"
	"github.com/weir-limiter/weir/limiter/identity"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/fleet"
	"github.com/weir-limiter/weir/server/internal/dbhealth"
	"github.com/weir-limiter/weir/store"
)

const (
	// pollInterval keeps the propagation of a rule or a revocation under a second when its notification is lost.
	pollInterval = 500 * time.Millisecond
	// firstDisconnectDelay is how long a server without a database keeps its workers before it disconnects them,
	// so that they try another server. It is longer than a Postgres restart.
	firstDisconnectDelay = 15 * time.Second
)

// Config configures a [Service]. Only Store is required.
type Config struct {
	Store  *store.Store
	Logger *slog.Logger
	// Webhook receives alerts until the alert settings are saved with another.
	Webhook string
	// HistoryRetention is how long refusals and demand are kept. Zero means 30 days.
	HistoryRetention time.Duration
	// TrustedProxies are the peers whose X-Forwarded-For header is trusted.
	TrustedProxies []identity.Network
	// RolloutTimeout is how long a write of rules waits for this server's workers to enforce it.
	RolloutTimeout time.Duration
}

// Service enforces the caller's role in every method that takes an [auth.Principal]. It is safe for concurrent use.
type Service struct {
	// Auth authenticates callers, and manages users, tokens and sessions.
	Auth *auth.Service

	store          *store.Store
	health         *dbhealth.Monitor
	rules          *store.RuleCache
	hub            *fleet.Hub
	logger         *slog.Logger
	identity       identity.Config
	rolloutTimeout time.Duration
	// directoryWriteLock queues this server's writes to the directory, which would otherwise conflict and retry.
	directoryWriteLock *semaphore.Weighted
}

// New loads the current rules. Serving workers also requires [Service.Start].
func New(ctx context.Context, config Config) (_ *Service, err error) {
	logger := cmp.Or(config.Logger, slog.Default())
	s := &Service{
		store:          config.Store,
		health:         dbhealth.NewMonitor(config.Store, logger),
		hub:            fleet.New(fleet.Config{Store: config.Store, Logger: logger, Webhook: config.Webhook, HistoryRetention: config.HistoryRetention}),
		logger:         logger,
		identity:       identity.Config{TrustedProxies: config.TrustedProxies},
		rolloutTimeout: config.RolloutTimeout,

		directoryWriteLock: semaphore.NewWeighted(1),
	}
	if err := s.hub.Directory().Refresh(ctx); err != nil {
		return nil, err
	}
	s.rules, err = s.store.NewRuleCache(ctx, func(next *store.Snapshot) { s.hub.Publish(next.ToRuleSet(s.store.Secret())) })
	if err != nil {
		return nil, err
	}
	s.Auth, err = auth.New(s.store, s.health, logger)
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Start starts the goroutines that serve workers and load other servers' changes. stop closes every websocket, and
// returns once the workers' reports are stored.
func (s *Service) Start() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	changeSignal := wakeup.NewSignal()
	var goroutines sync.WaitGroup
	goroutines.Go(func() { s.hub.Run(ctx) })
	goroutines.Go(func() { s.monitorDatabase(ctx) })
	goroutines.Go(func() { s.followChanges(ctx, changeSignal) })
	goroutines.Go(func() { s.store.Listen(ctx, store.ChangeTopic, changeSignal.Notify) })
	return sync.OnceFunc(func() {
		s.Auth.Close()
		cancel()
		goroutines.Wait()
	})
}

// monitorDatabase has its own goroutine because a frozen database can block followChanges for a minute.
func (s *Service) monitorDatabase(ctx context.Context) {
	backoff := disconnectBackoff{outageStart: time.Now()}
	periodic.Run(ctx, pollInterval, func() {
		s.Auth.EvictExpired(time.Now())
		s.health.Poll(ctx)
		if !s.health.IsDown() {
			backoff = disconnectBackoff{outageStart: time.Now()}
		} else if backoff.tryDisconnect(time.Now()) {
			s.hub.DisconnectWorkers()
		}
	})
}

// disconnectBackoff doubles the time between disconnections of the workers during an outage, because the other
// servers may have no database either.
type disconnectBackoff struct {
	outageStart     time.Time
	disconnectCount int
}

// tryDisconnect reports whether a disconnection is due at now, and counts it if so.
func (b *disconnectBackoff) tryDisconnect(now time.Time) bool {
	due := now.Sub(b.outageStart) >= firstDisconnectDelay<<b.disconnectCount
	if due {
		b.disconnectCount++
	}
	return due
}

// followChanges loads the revisions and revocations that other servers write.
func (s *Service) followChanges(ctx context.Context, changeSignal wakeup.Signal) {
	wasFailing := false
	periodic.RunWithTrigger(ctx, pollInterval, changeSignal, func() {
		if s.health.IsDown() {
			return
		}
		err := s.loadChanges(ctx)
		// monitorDatabase logs an outage.
		if err != nil && !wasFailing && s.health.Ping(ctx) == nil {
			s.logger.Error("could not read the latest rules, revocations or tenants; retrying", "error", err)
		}
		wasFailing = err != nil
	})
}

func (s *Service) loadChanges(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, dbhealth.WriteTimeout)
	defer cancel()
	if err := s.rules.Refresh(ctx); err != nil {
		return err
	}
	if err := s.Auth.Revalidate(ctx); err != nil {
		return err
	}
	return s.hub.Directory().Refresh(ctx)
}

// Ping returns an error unless the database answers promptly and accepts writes.
func (s *Service) Ping(ctx context.Context) error { return s.health.Ping(ctx) }

// IsDatabaseDown reports whether the last poll of the database failed.
func (s *Service) IsDatabaseDown() bool { return s.health.IsDown() }

// ClientAddress returns the IP address of a request's client, skipping trusted proxies.
func (s *Service) ClientAddress(r *http.Request) string {
	address, _ := rule.ParseAddress(s.identity.ClientAddress(r))
	return address.String()
}

// Collectors returns the Prometheus collectors of the service and its fleet.
func (s *Service) Collectors() []prometheus.Collector {
	options := prometheus.GaugeOpts{Name: "weir_database_up", Help: "Whether the last poll found the database reachable and writable."}
	databaseUp := prometheus.NewGaugeFunc(options, func() float64 {
		if s.IsDatabaseDown() {
			return 0
		}
		return 1
	})
	return []prometheus.Collector{s.hub, databaseUp}
}
