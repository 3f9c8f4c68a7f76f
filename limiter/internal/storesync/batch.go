package storesync

import (
	"slices"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/clock"
	"github.com/weir-limiter/weir/limiter/internal/counters"
	"github.com/weir-limiter/weir/limiter/internal/hashtable"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

const (
	// maxBatchCounters keeps one script run, at about 10 µs a counter, from blocking Redis for more than a few
	// milliseconds. The last operation of a batch may exceed it.
	maxBatchCounters = 256
	// maxBatchOps is higher, because operations on a counter that is already in the batch cost less.
	maxBatchOps = 2 * maxBatchCounters
	// minBatchReports are taken however many checks wait, so that operations can't starve reports.
	minBatchReports = maxBatchCounters / 4
)

// batch is a storeproto.Batch, and what the worker needs to apply its reply.
type batch struct {
	storeproto.Batch
	// refs and grantedCosts have an entry for each of Counters, and ops for each of Operations.
	refs         []counters.Ref
	grantedCosts []float64
	ops          []*Op
	indexByID    map[hashtable.ID]int
	// exchangers own the Counters that follow those of refs.
	exchangers []Exchanger
	// isUnconfirmed is set from the first send until the batch is answered or abandoned.
	isUnconfirmed           bool
	firstSentAt, lastSentAt algorithm.Micros
}

func (b *batch) isEmpty() bool {
	return len(b.Counters) == 0 && len(b.Operations) == 0 && b.Heartbeat.Type == storeproto.NoHeartbeat
}

func (b *batch) reset(workerID uint64, shardIndex int) {
	b.Batch = storeproto.Batch{Worker: workerID, Shard: shardIndex, Sequence: b.Sequence, Counters: b.Counters[:0], Operations: b.Operations[:0]}
	b.forgetOps()
	b.refs = b.refs[:0]
	b.exchangers = nil
	clear(b.indexByID)
}

func (b *batch) forgetOps() {
	clear(b.ops)
	b.ops = b.ops[:0]
}

// prepareRetry marks the batch Abandoned, so that the store skips its Spend operations, and subtracts the refill since
// the last attempt from each bucket's usage. After a second, its demand is out of date and its usage is no longer debt.
func (b *batch) prepareRetry(t clock.Instant) {
	b.Abandoned = true
	for i := range b.Counters {
		counter := &b.Counters[i]
		if counter.Limit.Kind == algorithm.Bucket {
			counter.Spent = max(counter.Spent-counter.Limit.RefillIn(t.Mono-b.lastSentAt), 0)
			counter.Refilled = min(counter.Refilled, counter.Spent)
		}
		if t.Mono-b.firstSentAt >= algorithm.Second {
			counter.Attempted = 0
			counter.DemandTable = counter.DemandTable[:0]
			counter.NoDebt = true
		}
	}
}

// abandonBatch gives up a batch that the store never confirmed.
func (s *shardClient) abandonBatch() {
	s.batch.isUnconfirmed = false
	for _, ref := range s.batch.refs {
		s.client.config.Table.AbandonReport(ref.ID)
	}
}

// fillBatch starts a new batch from the queues, operations first, and reports whether they hold more.
func (s *shardClient) fillBatch(t clock.Instant) (hasMore bool) {
	c, b := s.client, &s.batch
	b.reset(c.config.WorkerID, s.index)
	if s == c.getShard(storeproto.MembershipHashTag) {
		c.membership.prepareHeartbeat(&b.Heartbeat, c.config.Table.GetWorkerCount(), t)
	}
	if s.isDown() {
		return true // a probe carries nothing that abandoning it would lose
	}

	deferred := s.addOps(s.takeOps(), t)
	s.mu.Lock()
	s.ops = slices.Insert(s.ops, 0, deferred...)
	reportCount := min(len(s.dirtyCounters), max(maxBatchCounters-len(b.Counters), minBatchReports))
	dirty := s.dirtyCounters[:reportCount:reportCount]
	s.dirtyCounters = s.dirtyCounters[reportCount:]
	hasMore = len(deferred) > 0 || len(s.dirtyCounters) > 0
	s.mu.Unlock()

	for _, id := range dirty {
		ref, isShared := c.config.Table.Dequeue(id, t)
		if _, isInBatch := b.indexByID[id]; isShared && !isInBatch {
			s.addCounter(ref, t)
		}
	}
	return s.addExchangers(t.Mono) || hasMore
}

// takeOps empties the queues of operations. The result is valid until the next call.
func (s *shardClient) takeOps() []*Op {
	clear(s.takenOps)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.takenOps, s.ops = slices.Insert(s.ops, 0, s.firstOps...), s.takenOps[:0]
	s.firstOps = nil
	return s.takenOps
}

// addOps adds the operations that are still pending, and returns those that must wait for a later batch.
func (s *shardClient) addOps(ops []*Op, t clock.Instant) (deferred []*Op) {
	b := &s.batch
	hasOtherLimit := func(ref counters.Ref) bool {
		index, isInBatch := b.indexByID[ref.ID]
		return isInBatch && b.refs[index] != ref
	}
	for i, op := range ops {
		switch {
		case len(b.Counters) >= maxBatchCounters || len(b.Operations) >= maxBatchOps:
			return append(deferred, ops[i:]...)
		case !op.isPending():
		case slices.ContainsFunc(op.refs, hasOtherLimit):
			deferred = append(deferred, op)
		default:
			s.addOp(op, t)
		}
	}
	return deferred
}

func (s *shardClient) addOp(op *Op, t clock.Instant) {
	b := &s.batch
	for i, ref := range op.refs {
		index, isInBatch := b.indexByID[ref.ID]
		if !isInBatch {
			index = s.addCounter(ref, t)
		}
		op.Operands[i].CounterIndex = index
		if op.Type == storeproto.Spend {
			b.Counters[index].Attempted += op.Operands[i].Cost
		}
	}
	b.Operations = append(b.Operations, op.Operation)
	b.ops = append(b.ops, op)
}

func (s *shardClient) addCounter(ref counters.Ref, t clock.Instant) (index int) {
	b := &s.batch
	index = len(b.Counters)
	b.indexByID[ref.ID] = index
	b.refs = append(b.refs, ref)
	b.Counters = slices.Grow(b.Counters, 1)[:index+1] // reuses the old element's DemandTable
	s.client.config.Table.TakeReport(ref, &b.Counters[index], &s.info, t)
	return index
}

// applyReply updates the replicas from an answered batch, and then finishes its operations.
func (s *shardClient) applyReply() {
	c, b := s.client, &s.batch
	t := c.config.Clock.Read()
	s.info.IsDistant = s.latency.getRoundTrip() >= minDistantRoundTrip
	if len(b.Counters) > 0 {
		s.info.ClockLead = computeClockLead(b.Counters[0].Now, b.lastSentAt, t)
	}
	b.accountForGrants()
	for i, ref := range b.refs {
		reply := counters.Reply{Counter: &b.Counters[i], SentAt: b.lastSentAt, GrantedCost: b.grantedCosts[i]}
		if c.config.Table.ApplyReply(ref, reply, &s.info, t) {
			c.membership.addHint(ref.ID.Key)
		}
		// Less than this is usage that was never meant to be reported.
		if reply.Restored > storeproto.MaxUnreportedFraction*ref.Limit.Capacity {
			c.reportDataLoss("a counter was below this worker's replica")
		}
	}
	for i, exchanger := range b.exchangers {
		exchanger.ApplyReply(&b.Counters[len(b.refs)+i], t.Mono)
	}
	for i, op := range b.ops {
		op.Granted = b.Operations[i].Granted
		op.AnsweredAt = b.Now
		op.notifyApplied()
		if !op.finish(opAnswered) && op.Type == storeproto.Spend {
			c.rollBackCharge(op)
		}
	}
	b.forgetOps() // their checks may be reusing them
}

// computeClockLead returns how far storeTime is ahead of the worker's date, or 0 if the trip can explain the difference.
func computeClockLead(storeTime, sentAt algorithm.Micros, t clock.Instant) algorithm.Micros {
	lead := storeTime - t.Now
	if lead <= storeproto.SyncInterval && lead >= sentAt-t.Mono-storeproto.SyncInterval {
		return 0
	}
	return lead
}

// accountForGrants sums in grantedCosts what the store granted to waiting checks. What it granted to checks that had
// stopped waiting is taken out of the reply instead: the worker has charged those itself, and will roll the grants back.
func (b *batch) accountForGrants() {
	b.grantedCosts = append(b.grantedCosts[:0], make([]float64, len(b.Counters))...)
	for i, op := range b.ops {
		if op.Type != storeproto.Spend || !b.Operations[i].Granted {
			continue
		}
		isLate := op.getState() == opFailed
		for _, operand := range op.Operands {
			counter := &b.Counters[operand.CounterIndex]
			switch {
			case isLate && wasCharged(&operand):
				counter.Limit.Adjust(&counter.State, -operand.Cost, counter.State.At)
			case !isLate && !op.isBackground():
				b.grantedCosts[operand.CounterIndex] += operand.Cost
			}
		}
	}
}
