package eventlog

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/weir-limiter/weir/store"
)

const (
	// A periodic rollup is followed by a delay of rollupDelayFactor times its duration, which limits rollups to 5%
	// of the time.
	rollupDelayFactor = 20
	// minRollupDelay lets a busy row absorb several reports per write.
	minRollupDelay = 10 * time.Second
	// maxRollupDelay is well under model.Live, after which queries read a count from the history tables.
	maxRollupDelay = 2 * time.Minute
	// previewTimeout is how long a console page waits for a rollup, which takes a second with 10,000 busy rules.
	previewTimeout = 40 * time.Millisecond
	// backgroundRollupTimeout ends a rollup that a preview has stopped waiting for, if the database hangs.
	backgroundRollupTimeout = 30 * time.Second
)

// Aggregator adds rows for activities to rollup.
type Aggregator func(activities []*Activity, rollup *store.Rollup)

// Compactor aggregates the log into the history tables and deletes expired entries. It is safe for concurrent use.
type Compactor struct {
	store       *store.Store
	aggregators []Aggregator
	logger      *slog.Logger

	// mu serializes this server's rollups, so that those that wait hold no database connection.
	mu sync.Mutex
	// dueAt is the time of the next periodic rollup, in Unix nanoseconds.
	dueAt atomic.Int64
	// previews lets the callers of RollUpWithTimeout share one rollup.
	previews singleflight.Group
}

// NewCompactor returns a compactor that aggregates usage, refusals and demand itself, and activity with aggregators.
func NewCompactor(db *store.Store, logger *slog.Logger, aggregators ...Aggregator) *Compactor {
	return &Compactor{store: db, aggregators: aggregators, logger: logger}
}

// RollUp aggregates every entry up to the log's head.
func (c *Compactor) RollUp(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		hasMore, err := c.store.RollUpFleetLog(ctx, kindPeerMessage, time.Now().Add(-Retention).Unix(), c.aggregateEntries)
		if err != nil || !hasMore {
			return err
		}
	}
}

// RollUpWithTimeout waits for a rollup for at most previewTimeout. isStale reports that it is still running.
func (c *Compactor) RollUpWithTimeout(ctx context.Context) (isStale bool, err error) {
	done := c.previews.DoChan("", func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), backgroundRollupTimeout)
		defer cancel()
		return nil, c.RollUp(ctx)
	})
	select {
	case result := <-done:
		return false, result.Err
	case <-time.After(previewTimeout):
		return true, nil
	}
}

// RollUpIfDue calls [Compactor.RollUp] if its delay has elapsed or [Compactor.RequestRollup] was called.
func (c *Compactor) RollUpIfDue(ctx context.Context) error {
	start := time.Now()
	if start.UnixNano() < c.dueAt.Load() {
		return nil
	}
	// The swap below fails if a rollup is requested meanwhile, which keeps that request.
	c.dueAt.Store(start.UnixNano())
	if err := c.RollUp(ctx); err != nil {
		return err
	}
	delay := min(max(rollupDelayFactor*time.Since(start), minRollupDelay), maxRollupDelay)
	c.dueAt.CompareAndSwap(start.UnixNano(), time.Now().Add(delay).UnixNano())
	return nil
}

// RequestRollup makes the next call of [Compactor.RollUpIfDue] roll up.
func (c *Compactor) RequestRollup() { c.dueAt.Store(0) }

func (c *Compactor) aggregateEntries(entries []store.LogEntry) store.Rollup {
	rollup := store.Rollup{Usage: map[store.UsageKey]int64{}}
	var activities []*Activity
	for _, entry := range entries {
		switch entry.Kind {
		case kindUsage:
			if usage := decodeEntry[usageByRegion](entry, c.logger); usage != nil {
				usage.addTo(rollup.Usage)
			}
		case kindHistory:
			if history := decodeEntry[historyEntry](entry, c.logger); history != nil {
				history.addTo(&rollup, entry.At)
			}
		case kindActivity:
			if activity := decodeEntry[Activity](entry, c.logger); activity != nil {
				activities = append(activities, activity)
			}
		}
	}
	for _, aggregate := range c.aggregators {
		aggregate(activities, &rollup)
	}
	return rollup
}
