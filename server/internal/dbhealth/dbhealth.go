// Package dbhealth tracks whether the database is available, and bounds the time that callers wait for it.
package dbhealth

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

const (
	// ReadTimeout is how long a request waits for a single-row query before it falls back to cached data. Such a
	// query takes milliseconds; 2 s allows for one TCP retransmission and a busy connection pool.
	ReadTimeout = 2 * time.Second
	// WriteTimeout bounds a write, and loading one from another server. The largest take seconds.
	WriteTimeout = time.Minute
)

// Monitor is safe for concurrent use.
type Monitor struct {
	store  *store.Store
	logger *slog.Logger
	down   atomic.Bool
}

// NewMonitor returns a Monitor that assumes the database is up until [Monitor.Poll] fails.
func NewMonitor(database *store.Store, logger *slog.Logger) *Monitor {
	return &Monitor{store: database, logger: logger}
}

// Ping returns an error unless the database answers within [ReadTimeout] and accepts writes.
func (m *Monitor) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, ReadTimeout)
	defer cancel()
	return m.store.Ping(ctx)
}

// Poll pings the database, updates [Monitor.IsDown], and logs a change of state.
func (m *Monitor) Poll(ctx context.Context) {
	err := m.Ping(ctx)
	if ctx.Err() != nil {
		return
	}
	wasDown := m.down.Swap(err != nil)
	if err != nil && !wasDown {
		m.logger.Error("the database is unavailable: workers keep their rules, and writes fail", "error", err)
	} else if err == nil && wasDown {
		m.logger.Info("the database is available again")
	}
}

// IsDown reports whether the last [Monitor.Poll] failed.
func (m *Monitor) IsDown() bool { return m.down.Load() }

// RunWrite calls write with [WriteTimeout]. During a known outage it fails within [ReadTimeout].
func (m *Monitor) RunWrite(ctx context.Context, write func(context.Context) error) error {
	if m.IsDown() {
		if err := m.Ping(ctx); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, WriteTimeout)
	defer cancel()
	return write(ctx)
}

// RecordAuditEvent records an action that took place outside the database. On failure it logs the event instead,
// because a counter reset must work during an outage.
func (m *Monitor) RecordAuditEvent(ctx context.Context, actor store.Actor, event model.AuditEvent) {
	err := m.RunWrite(context.WithoutCancel(ctx), func(ctx context.Context) error {
		return m.store.RecordAuditEvent(ctx, actor, event)
	})
	if err != nil {
		m.logger.Error("could not write the audit entry", "actor", actor.Name, "action", event.Action,
			"target", event.Target, "detail", event.Detail, "error", err)
	}
}
