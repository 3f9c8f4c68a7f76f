// Package storesync keeps a worker's replicas in step with the shared store, and carries the operations that need
// the store's answer. It has one goroutine per store shard, which batches and is that shard's circuit breaker.
package storesync

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/internal/wakeup"
	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/clock"
	"github.com/weir-limiter/weir/limiter/internal/counters"
	"github.com/weir-limiter/weir/limiter/internal/hashtable"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

// maxShardClients bounds the goroutines. Store shards beyond it share one.
const maxShardClients = 64

var errClosed = errors.New("the limiter is closed")

// Config sets up a Client.
type Config struct {
	Store  storeproto.Store
	Table  *counters.Table
	Clock  *clock.Clock
	Logger *slog.Logger
	// WorkerID identifies this process to the store, and seeds its jitter.
	WorkerID uint64
	// StoreTimeout and StrictTimeout are limiter.Config's. Zero follows the measured round trip.
	StoreTimeout, StrictTimeout time.Duration
	// OnSettlement receives the payload of a settlement that another worker forwarded.
	OnSettlement func(payload string)
}

// Client is a worker's side of the shared store. It is safe for concurrent use.
type Client struct {
	config     Config
	ctx        context.Context
	cancel     context.CancelFunc
	goroutines sync.WaitGroup

	// startMu orders the start of shard clients with Close. It may be taken under a counter shard's lock.
	startMu  sync.Mutex
	shards   [maxShardClients]atomic.Pointer[shardClient]
	isClosed atomic.Bool

	membership membership
	resync     resyncQueue
	// hasRecovered is set when a circuit breaker closes, until TakeRecovery is called.
	hasRecovered atomic.Bool
	recoveredAt  clock.Timestamp
	warning      atomic.Pointer[string]

	batchCount, counterCount, errorCount, waitCount atomic.Uint64
}

// NewClient returns a client that is the table's Syncer. Call Start once OnSettlement can be called.
func NewClient(config Config) *Client {
	c := &Client{config: config, resync: resyncQueue{requested: wakeup.NewSignal()}}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	config.Table.SetSyncer(c)
	return c
}

// Start begins the heartbeats and the other background work.
func (c *Client) Start() {
	c.getShard(storeproto.MembershipHashTag)
	c.goroutines.Go(func() { c.resync.requested.Listen(c.ctx, c.runResync) })
	if inspector, ok := c.config.Store.(storeproto.Inspector); ok {
		c.goroutines.Go(func() { c.runInspections(inspector) })
	}
}

// Close reports all unreported usage, leaves the fleet, and stops the background work. Every circuit breaker is
// open afterwards.
func (c *Client) Close(ctx context.Context) (err error) {
	if c.isClosed.Load() {
		return nil
	}
	for hasMore := true; hasMore && err == nil; {
		hasMore = c.config.Table.ScheduleUnreported()
		err = c.drain(ctx)
	}
	c.membership.markLeaving()
	if err == nil {
		err = c.drain(ctx)
	}
	c.startMu.Lock()
	c.isClosed.Store(true)
	c.startMu.Unlock()
	c.cancel()
	c.goroutines.Wait()
	if err != nil {
		return fmt.Errorf("some usage was not reported to the store: %w", err)
	}
	return nil
}

// IsClosed reports whether no more reports will be sent.
func (c *Client) IsClosed() bool { return c.isClosed.Load() }

// getShard returns the client of hashTag's store shard, and starts it on first use.
func (c *Client) getShard(hashTag uint16) *shardClient {
	index := c.config.Store.ShardOf(hashTag) % maxShardClients
	if shard := c.shards[index].Load(); shard != nil {
		return shard
	}
	c.startMu.Lock()
	defer c.startMu.Unlock()
	if c.shards[index].Load() == nil {
		shard := newShardClient(c, index)
		if c.isClosed.Load() {
			shard.outage.Store(&errClosed)
		} else {
			c.goroutines.Go(func() { shard.run(c.ctx) })
		}
		c.shards[index].Store(shard)
	}
	return c.shards[index].Load()
}

// eachShard iterates over the shard clients that have started.
func (c *Client) eachShard(yield func(*shardClient) bool) {
	for i := range c.shards {
		if shard := c.shards[i].Load(); shard != nil && !yield(shard) {
			return
		}
	}
}

// drain waits until every shard client has sent its queue, or has failed to.
func (c *Client) drain(ctx context.Context) (err error) {
	for shard := range c.eachShard {
		err = errors.Join(err, shard.drain(ctx))
	}
	return err
}

// IsDown implements [counters.Syncer].
func (c *Client) IsDown(hashTag uint16) bool { return c.getShard(hashTag).isDown() }

// Enqueue implements [counters.Syncer].
func (c *Client) Enqueue(id hashtable.ID) { c.getShard(id.HashTag).enqueueReport(id) }

// FlushNow implements [counters.Syncer].
func (c *Client) FlushNow(hashTag uint16) { c.getShard(hashTag).flushRequested.Notify() }

// EnqueueFirst implements [counters.Syncer], with an operation that changes nothing.
func (c *Client) EnqueueFirst(ref counters.Ref) {
	c.applyInBackground(storeproto.Operation{Type: storeproto.Adjust}, ref, 0, nil)
}

// IsSlow reports whether a missing reply for hashTag is due to latency, and not to an outage. With needsEvidence, the
// measured round trip must explain it.
func (c *Client) IsSlow(hashTag uint16, needsEvidence bool, now algorithm.Micros) bool {
	shard := c.getShard(hashTag)
	if shard.isDown() || shard.isStalled(now) {
		return false
	}
	return !needsEvidence || shard.latency.isOnSchedule(now)
}

// TakeRecovery reports whether a circuit breaker has closed since the last call.
func (c *Client) TakeRecovery() bool { return c.hasRecovered.Swap(false) }

// Stats is the health of a Client.
type Stats struct {
	// Outage is why some store shard is unreachable, or nil.
	Outage  error
	Warning string
	// RecoveredAt is the monotonic time at which a circuit breaker last closed.
	RecoveredAt algorithm.Micros
	// RoundTrip is that of the slowest shard.
	RoundTrip time.Duration
	// CounterCount is the number of counters in all batches, and WaitCount that of the checks that waited for one.
	BatchCount, CounterCount, ErrorCount, WaitCount uint64
}

// GetStats returns the client's health.
func (c *Client) GetStats() Stats {
	stats := Stats{
		RecoveredAt: c.recoveredAt.Load(), RoundTrip: c.getMaxRoundTrip().Duration(),
		BatchCount: c.batchCount.Load(), CounterCount: c.counterCount.Load(), ErrorCount: c.errorCount.Load(), WaitCount: c.waitCount.Load(),
	}
	if warning := c.warning.Load(); warning != nil {
		stats.Warning = *warning
	}
	for shard := range c.eachShard {
		if err := shard.outage.Load(); err != nil {
			stats.Outage = fmt.Errorf("can't use Redis: %w", *err)
		}
	}
	return stats
}

func (c *Client) getMaxRoundTrip() (roundTrip algorithm.Micros) {
	for shard := range c.eachShard {
		roundTrip = max(roundTrip, shard.latency.getRoundTrip())
	}
	return roundTrip
}

// getExplicitTimeout returns the longer of the configured timeouts, or 0.
func (c *Client) getExplicitTimeout() algorithm.Micros {
	return algorithm.MicrosOf(max(c.config.StoreTimeout, c.config.StrictTimeout))
}

// sleep reports false if the client was closed first.
func (c *Client) sleep(duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-c.ctx.Done():
		return false
	}
}
