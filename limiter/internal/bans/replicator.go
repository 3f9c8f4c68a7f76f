package bans

import (
	"context"
	"log/slog"
	"time"

	"github.com/weir-limiter/weir/internal/periodic"
	"github.com/weir-limiter/weir/limiter/internal/clock"
)

const (
	// MaxPageRecords is how many records one exchange carries in each direction, which blocks Redis for about 3 ms.
	MaxPageRecords = 250
	// pollInterval leaves three quarters of a second for two round trips, so a ban reaches the fleet within a second.
	pollInterval = 250 * time.Millisecond
	// exchangeTimeout is far above any round trip. No check waits for an exchange.
	exchangeTimeout = 2 * time.Second
)

// Store holds the highest record of each subject, for the whole fleet.
type Store interface {
	// ExchangeBans stores each of records that is higher than the stored one, and returns the changes after cursor.
	ExchangeBans(ctx context.Context, records []Record, cursor Cursor) (Page, error)
}

// Cursor is a position in the store's changes. The zero value is before all of them.
type Cursor struct {
	// Epoch changes when the store has lost its records. It is 0 while it has none.
	Epoch    int64
	Sequence int64
}

// Page is the reply of a [Store].
type Page struct {
	// Records has the changes, and the stored record for each sent one that was lower.
	Records []Record
	Next    Cursor
	HasMore bool
}

// Replicator keeps a table and a store equal. Its methods must not run concurrently.
type Replicator struct {
	Table  *Table
	Store  Store
	Clock  *clock.Clock
	Logger *slog.Logger
	// IsNeeded reports whether any rule has a ban. If none does, the store is not contacted.
	IsNeeded func() bool

	cursor                Cursor
	hasEpoch, isUnhealthy bool
}

// Run replicates until ctx is done: at once after a local change, and periodically.
func (r *Replicator) Run(ctx context.Context) {
	periodic.RunWithTrigger(ctx, pollInterval, r.Table.changed, func() { r.Replicate(ctx) })
}

// RequestReplication makes Run replicate now. It may be called concurrently.
func (r *Replicator) RequestReplication() { r.Table.changed.Notify() }

// Replicate exchanges pages until both sides are complete. After an error the next call sends the same records again.
func (r *Replicator) Replicate(ctx context.Context) {
	for hasMore := r.IsNeeded(); hasMore; {
		var err error
		hasMore, err = r.exchangePage(ctx)
		if err != nil && !r.isUnhealthy && ctx.Err() == nil {
			r.Logger.Warn("cannot share bans through the store; this worker keeps enforcing those it knows", "error", err)
		}
		r.isUnhealthy = err != nil
	}
}

func (r *Replicator) exchangePage(ctx context.Context) (hasMore bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	records := r.Table.listUnpublished()
	page, err := r.Store.ExchangeBans(ctx, records, r.cursor)
	if err != nil {
		return false, err
	}
	isNewEpoch := !r.hasEpoch || page.Next.Epoch != r.cursor.Epoch
	if isNewEpoch {
		r.Table.markAllUnpublished()
	}
	r.hasEpoch = true
	r.cursor = page.Next
	now := r.Clock.Read().Now
	r.Table.Merge(records, now) // marks them as published, unless they have changed meanwhile
	r.Table.Merge(page.Records, now)
	return page.HasMore || isNewEpoch || len(records) == MaxPageRecords, nil
}

// listUnpublished returns at most MaxPageRecords.
func (t *Table) listUnpublished() (records []Record) {
	for i := range t.shards {
		s := &t.shards[i]
		s.mu.RLock()
		for id := range s.unpublished {
			if len(records) == MaxPageRecords {
				break
			}
			records = append(records, *s.records[id])
		}
		s.mu.RUnlock()
	}
	return records
}

func (t *Table) markAllUnpublished() {
	for i := range t.shards {
		s := &t.shards[i]
		s.mu.Lock()
		for id := range s.records {
			s.unpublished[id] = true
		}
		s.mu.Unlock()
	}
}
