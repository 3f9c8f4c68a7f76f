package storesync

import (
	"context"
	"sync"
	"time"

	"github.com/weir-limiter/weir/internal/wakeup"
	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/clock"
	"github.com/weir-limiter/weir/limiter/internal/counters"
	"github.com/weir-limiter/weir/limiter/internal/hashtable"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

// The store is never scanned. When its keys need attention, each worker sends it the counters that it has replicas of:
// after data loss, so that the store restores them, and after an edit that slows a refill, so that it extends their TTLs.

const (
	// resyncChunkSize counters are enqueued at a time, so that other reports are delayed by a few batches at most.
	resyncChunkSize = 4 * maxBatchCounters
	// restoreDutyCycle limits the time spent on restoring to a tenth, for a store that keeps evicting.
	restoreDutyCycle = 10
	lossLogInterval  = 60 * algorithm.Second
	// inspectionIntervalPerWorker holds a fleet to 100 inspections a second on each server.
	inspectionIntervalPerWorker = 10 * time.Millisecond
)

// resyncQueue accumulates the requests for the next resync.
type resyncQueue struct {
	requested    wakeup.Signal
	lossLoggedAt clock.Timestamp

	mu     sync.Mutex
	filter counters.ResyncFilter
}

func (q *resyncQueue) update(change func(*counters.ResyncFilter)) {
	q.mu.Lock()
	defer q.mu.Unlock()
	change(&q.filter)
	q.requested.Notify()
}

func (q *resyncQueue) take() counters.ResyncFilter {
	q.mu.Lock()
	defer q.mu.Unlock()
	filter := q.filter
	q.filter = counters.ResyncFilter{}
	return filter
}

// RefreshTTLs sends the store the counters of a rule under their latest limits, in the background.
func (c *Client) RefreshTTLs(ruleHash uint64) {
	c.resync.update(func(filter *counters.ResyncFilter) {
		if filter.RuleHashes == nil {
			filter.RuleHashes = map[uint64]bool{}
		}
		filter.RuleHashes[ruleHash] = true
	})
}

// RestoreReplicas sends the store the restorable replicas, in the background.
func (c *Client) RestoreReplicas() {
	c.resync.update(func(filter *counters.ResyncFilter) { filter.IncludesRestorable = true })
}

func (c *Client) reportDataLoss(evidence string) {
	if now := c.config.Clock.Read().Mono; now-c.resync.lossLoggedAt.Load() > lossLogInterval {
		c.resync.lossLoggedAt.Store(now)
		c.config.Logger.Warn("Redis may have lost data: restoring counters from this worker's replicas", "evidence", evidence)
	}
	c.RestoreReplicas()
}

func (c *Client) runResync() {
	filter := c.resync.take()
	shardCount := c.config.Table.GetShardCount()
	var ids []hashtable.ID
	var busyTime time.Duration
	for shardIndex := range shardCount {
		ids = c.config.Table.AppendResyncIDs(ids, shardIndex, filter)
		if len(ids) < resyncChunkSize && shardIndex < shardCount-1 {
			continue
		}
		for len(ids) > 0 {
			startedAt := time.Now()
			ids = c.resyncChunk(ids)
			busyTime += time.Since(startedAt)
			if len(ids) > 0 && !c.sleep(storeproto.SyncInterval.Duration()) {
				return
			}
		}
	}
	if filter.IncludesRestorable {
		c.sleep(min(busyTime*(restoreDutyCycle-1), lossLogInterval.Duration()))
	}
}

// resyncChunk sends ids to the store shards that are reachable, and returns those that must be sent again.
func (c *Client) resyncChunk(ids []hashtable.ID) (unsent []hashtable.ID) {
	idsByShard := map[*shardClient][]hashtable.ID{}
	for _, id := range ids {
		shard := c.getShard(id.HashTag)
		idsByShard[shard] = append(idsByShard[shard], id)
	}
	for shard, shardIDs := range idsByShard {
		if !shard.isDown() {
			for _, id := range shardIDs {
				shard.enqueueReport(id)
			}
			if shard.drain(c.ctx) == nil {
				continue
			}
		}
		unsent = append(unsent, shardIDs...)
	}
	return unsent
}

// runInspections polls the store's servers for restarts, evictions and settings that evict, until the client is closed.
func (c *Client) runInspections(inspector storeproto.Inspector) {
	var last storeproto.Inspection
	for isOpen := true; isOpen; {
		interval := max(time.Second, time.Duration(c.config.Table.GetWorkerCount())*inspectionIntervalPerWorker)
		if c.GetStats().Outage == nil {
			last = c.inspect(inspector, last, interval)
		}
		isOpen = c.sleep(interval)
	}
}

// inspect returns the new inspection, or last after an error. An error needs no report: the circuit breaker reports an
// unreachable store, and an ACL may forbid inspections.
func (c *Client) inspect(inspector storeproto.Inspector, last storeproto.Inspection, timeout time.Duration) storeproto.Inspection {
	ctx, cancel := context.WithTimeout(c.ctx, timeout)
	defer cancel()
	inspection, err := inspector.Inspect(ctx)
	if err != nil {
		return last
	}
	if last.LossFingerprint != "" && inspection.LossFingerprint != last.LossFingerprint {
		c.reportDataLoss("a server restarted or evicted keys")
	}
	if inspection.Warning != "" && inspection.Warning != last.Warning {
		c.config.Logger.Warn(inspection.Warning)
	}
	c.warning.Store(&inspection.Warning)
	return inspection
}
