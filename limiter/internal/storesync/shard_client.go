package storesync

import (
	"context"
	"math/rand/v2"
	"runtime"
	"slices"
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

const (
	// maxQueuedOps bounds a queue at about a second of a store shard's throughput. Checks beyond it are degraded.
	maxQueuedOps = 1 << 16
	// maxRetryAge is how long a batch is retried, well within the life of its idempotency record.
	maxRetryAge = storeproto.IdempotencyTTL / 2
)

// shardClient is the one goroutine that talks to one store shard. It has one batch in flight at a time, so checks
// that wait together share a round trip. It is also the shard's circuit breaker: from a failed batch to the next
// that succeeds, no check waits.
type shardClient struct {
	client *Client
	index  int
	// outage is the error that opened the circuit breaker, or nil.
	outage         atomic.Pointer[error]
	latency        latencyTracker
	flushRequested wakeup.Signal
	drainRequests  chan chan error

	// mu guards the queues. It may be taken under a counter shard's lock.
	mu            sync.Mutex
	dirtyCounters []hashtable.ID
	ops           []*Op
	// firstOps are sent ahead of ops.
	firstOps []*Op
	// exchangers wait for the next sync interval.
	exchangers []Exchanger

	// The rest belongs to the goroutine.
	batch        batch
	takenOps     []*Op
	info         counters.ShardInfo
	failureCount int
	// dueExchangers have yet to report in the round that started at exchangedAt.
	dueExchangers []Exchanger
	exchangedAt   algorithm.Micros
}

func newShardClient(client *Client, index int) *shardClient {
	return &shardClient{
		client: client, index: index, flushRequested: wakeup.NewSignal(), drainRequests: make(chan chan error),
		batch: batch{indexByID: map[hashtable.ID]int{}},
		info:  counters.ShardInfo{OutageEndedAt: clock.MinTime, Random: rand.New(rand.NewPCG(client.config.WorkerID, uint64(index)))},
	}
}

func (s *shardClient) isDown() bool { return s.outage.Load() != nil }

func (s *shardClient) getTimeUntilStall(now algorithm.Micros) algorithm.Micros {
	return s.latency.getTimeUntilStall(now, s.client.getExplicitTimeout())
}

func (s *shardClient) isStalled(now algorithm.Micros) bool { return s.getTimeUntilStall(now) <= 0 }

func (s *shardClient) enqueueReport(id hashtable.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dirtyCounters = append(s.dirtyCounters, id)
}

// enqueue fails op if the queue is full, or if a caller waits for it during an outage.
func (s *shardClient) enqueue(op *Op) {
	s.mu.Lock()
	isAccepted := len(s.ops) < maxQueuedOps && (!s.isDown() || op.isBackground())
	if isAccepted {
		s.ops = append(s.ops, op)
	}
	s.mu.Unlock()
	if !isAccepted {
		op.finish(opFailed)
	}
	s.flushRequested.Notify()
}

// enqueueFirst puts a background operation ahead of the checks that wait, whose verdicts may depend on it.
func (s *shardClient) enqueueFirst(op *Op) {
	s.mu.Lock()
	if len(s.firstOps) < maxQueuedOps {
		s.firstOps = append(s.firstOps, op)
	}
	s.mu.Unlock()
	s.flushRequested.Notify()
}

// drain waits until the queues have been sent, or a batch has failed.
func (s *shardClient) drain(ctx context.Context) error {
	result := make(chan error, 1)
	select {
	case s.drainRequests <- result:
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *shardClient) run(ctx context.Context) {
	const halfInterval = int64(storeproto.SyncInterval / 2)
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		flushRequested := s.flushRequested
		if s.isDown() {
			flushRequested = nil // only the timer probes
		}
		select {
		case <-ctx.Done():
			s.openBreaker(errClosed)
			return
		case result := <-s.drainRequests:
			result <- s.sendQueued(ctx)
		case <-flushRequested:
			s.yieldToChecks()
			_ = s.sendQueued(ctx) // s.outage keeps the error
		case <-timer.C:
			// Jitter keeps a fleet from reporting in step.
			timer.Reset(algorithm.Micros(halfInterval + s.info.Random.Int64N(halfInterval)).Duration())
			_ = s.sendQueued(ctx) // s.outage keeps the error
		}
	}
}

// yieldToChecks lets the goroutines that are ready to run add their operations to the batch. The first check of a burst
// wakes this goroutine ahead of the others, and would get a round trip to itself.
func (s *shardClient) yieldToChecks() {
	s.mu.Lock()
	hasOps := len(s.ops) > 0
	s.mu.Unlock()
	if hasOps {
		runtime.Gosched()
	}
}

// sendQueued sends batches until the queues are empty, or one fails.
func (s *shardClient) sendQueued(ctx context.Context) error {
	b := &s.batch
	for hasMore := true; hasMore; {
		t := s.client.config.Clock.Read()
		if b.isUnconfirmed && t.Mono-b.firstSentAt > maxRetryAge {
			s.abandonBatch()
		}
		if b.isUnconfirmed {
			b.prepareRetry(t)
		} else {
			hasMore = s.fillBatch(t)
			if b.isEmpty() && !s.isDown() {
				continue
			}
			b.Sequence++
			b.isUnconfirmed = true
			b.firstSentAt = t.Mono
		}
		if err := s.exchange(ctx, t); err != nil {
			return err
		}
	}
	return nil
}

// exchange sends the batch, and applies the reply or opens the circuit breaker.
func (s *shardClient) exchange(ctx context.Context, sent clock.Instant) error {
	c, b := s.client, &s.batch
	timeout := computeExchangeTimeout(s.latency.getRoundTrip(), c.getExplicitTimeout())
	if s.failureCount%4 == 3 {
		timeout = max(timeout, longProbeTimeout)
	}
	b.lastSentAt = sent.Mono
	c.batchCount.Add(1)
	c.counterCount.Add(uint64(len(b.Counters)))
	s.latency.recordSend(sent.Mono)
	exchangeCtx, cancel := context.WithTimeout(ctx, timeout.Duration())
	err := c.config.Store.Exchange(exchangeCtx, &b.Batch)
	cancel()
	if err != nil {
		c.errorCount.Add(1)
		s.failureCount++
		if !s.isDown() && ctx.Err() == nil {
			c.config.Logger.Error("Redis is unreachable: rules now follow their failure modes", "shard", s.index, "error", err)
		}
		s.openBreaker(err)
		s.latency.recordFailure()
		return err
	}

	receivedAt := c.config.Clock.Read().Mono
	b.isUnconfirmed = false
	s.failureCount = 0
	s.latency.recordReply(receivedAt)
	if b.Heartbeat.Type != storeproto.NoHeartbeat {
		c.config.Clock.Align(b.Now, sent.Mono, receivedAt)
		c.applyHeartbeatReply(&b.Batch, sent)
	}
	s.applyReply()
	if s.isDown() {
		s.closeBreaker()
	}
	return nil
}

// openBreaker fails every operation that a caller waits for. Background operations stay queued.
func (s *shardClient) openBreaker(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outage.Store(&cause)
	for _, op := range s.batch.ops {
		op.finish(opFailed)
	}
	s.ops = slices.DeleteFunc(s.ops, func(op *Op) bool {
		if !op.isBackground() {
			op.finish(opFailed)
		}
		return !op.isBackground()
	})
}

func (s *shardClient) closeBreaker() {
	c := s.client
	s.info.OutageEndedAt = c.config.Clock.Read().Mono
	c.recoveredAt.Store(s.info.OutageEndedAt)
	s.outage.Store(nil)
	c.hasRecovered.Store(true)
	c.config.Logger.Info("Redis is reachable again: counting is shared", "shard", s.index)
}
