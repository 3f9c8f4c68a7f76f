// Package memstore is the reference implementation of the Redis script, and the fake store of the tests and the
// simulator. It takes the time as an argument, so a whole fleet can run on virtual time. A property test in package
// redisstore holds it equal to the script.
package memstore

import (
	"cmp"
	"errors"
	"slices"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/hashtable"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

// Store is an in-memory store. The zero value is empty. It is not safe for concurrent use.
type Store struct {
	counters           ttlMap[hashtable.ID, storedCounter]
	logs               ttlMap[hashtable.ID, *algorithm.Log]
	demandTables       ttlMap[hashtable.ID, demandTable]
	settlementStats    ttlMap[hashtable.ID, algorithm.SettlementStat]
	releasedUsage      ttlMap[hashtable.ID, float64]
	idempotencyRecords ttlMap[senderID, idempotencyRecord]
	settledTickets     ttlMap[ticketKey, bool]
	membership         membership
}

type senderID struct {
	worker uint64
	shard  int
}

type ticketKey struct {
	ticketID uint64
	hashTag  uint16
}

// idempotencyRecord holds the outputs of a sender's last batch that a retry cannot compute again.
type idempotencyRecord struct {
	sequence   uint64
	operations []storeproto.Operation
	heartbeat  storeproto.Heartbeat
}

// ErrSuperseded is returned for a batch that arrives after one with a higher sequence number.
var ErrSuperseded = errors.New("a batch with a higher sequence number has been applied")

// Apply runs batch at time now and fills in its outputs.
func (s *Store) Apply(batch *storeproto.Batch, now algorithm.Micros) error {
	sender := senderID{batch.Worker, batch.Shard}
	record, _ := s.idempotencyRecords.get(sender, now)
	if record.sequence > batch.Sequence {
		return ErrSuperseded
	}
	isRetry := record.sequence == batch.Sequence
	batch.IsSenderUnknown = record.sequence == 0 && batch.Heartbeat.Type != storeproto.NoHeartbeat

	counters := make([]openCounter, len(batch.Counters))
	for i := range batch.Counters {
		request := &batch.Counters[i]
		counters[i] = s.loadCounter(request, isRetry, now)
		request.Restored = 0
		if !isRetry && counters[i].isRestorable {
			request.Restored = s.restoreReplica(&counters[i], &request.Replica, now)
		}
	}
	if isRetry {
		record.copyOutputsTo(batch)
	} else {
		record = idempotencyRecord{sequence: batch.Sequence}
		for i := range batch.Operations {
			operation := &batch.Operations[i]
			s.runOperation(operation, counters, batch.Abandoned, now)
			record.operations = append(record.operations, storeproto.Operation{Granted: operation.Granted, Operands: slices.Clone(operation.Operands)})
		}
		if batch.Heartbeat.Type != storeproto.NoHeartbeat {
			s.membership.applyHeartbeat(batch.Worker, &batch.Heartbeat, now)
			s.membership.exchangeHints(&batch.Heartbeat, now)
		}
		record.heartbeat = batch.Heartbeat
		s.idempotencyRecords.set(sender, record, now+storeproto.IdempotencyTTL)
	}
	for i := range batch.Counters {
		request := &batch.Counters[i]
		s.saveCounter(request, &counters[i], now)
		if request.DemandTableDecay > 0 {
			s.mergeDemandTable(request, isRetry, now)
		}
	}
	batch.Now = now
	return nil
}

func (r *idempotencyRecord) copyOutputsTo(batch *storeproto.Batch) {
	for i, operation := range r.operations {
		batch.Operations[i].Granted = operation.Granted
		copy(batch.Operations[i].Operands, operation.Operands)
	}
	batch.Heartbeat.WorkerCount = r.heartbeat.WorkerCount
	batch.Heartbeat.Inbox = r.heartbeat.Inbox
	batch.Heartbeat.ReceivedHints = r.heartbeat.ReceivedHints
}

// openCounter is a counter of any kind during a batch. A log uses only the limit of storedCounter.
type openCounter struct {
	id hashtable.ID
	storedCounter
	log *algorithm.Log
	// isRestorable is storeproto.IsRestorable of the requested limit. hasOtherLimit says that the counter was
	// stored under a different one.
	isRestorable, hasOtherLimit bool
}

func (s *Store) loadCounter(request *storeproto.Counter, isRetry bool, now algorithm.Micros) openCounter {
	c := openCounter{id: request.ID, limit: request.Limit, isRestorable: storeproto.IsRestorable(&request.Limit)}
	if request.Limit.Kind.UsesLog() {
		s.loadLog(&c, now)
		// A log's report is the events of an outage, as one event at the time of the oldest.
		if !isRetry && request.Spent > 0 && request.At+request.Limit.Window > now {
			c.restoreEvents(request.Spent, min(request.At, now))
		}
		return c
	}
	if stored, found := s.counters.get(request.ID, now); found {
		c.storedCounter = stored
		c.hasOtherLimit = !stored.limit.Equal(&request.Limit)
	} else {
		c.reset(now)
	}
	if isRetry {
		c.advance(request, 0, now)
		return c
	}
	c.advance(request, request.Attempted, now)
	c.applyReport(&request.Report)
	return c
}

// loadLog sets c.log and c.hasOtherLimit.
func (s *Store) loadLog(c *openCounter, now algorithm.Micros) {
	log, found := s.logs.get(c.id, now)
	if !found || log.IsEmpty() {
		log = &algorithm.Log{Limits: algorithm.LogLimits{Window: c.limit.Window}}
	}
	c.log = log
	if c.limit.Kind == algorithm.Concurrency {
		log.Expire(c.limit.Window, now)
	} else {
		c.hasOtherLimit = log.Limits.Window != c.limit.Window
		log.Advance(&c.limit, now)
	}
	// The clock of a promoted Redis replica may be behind. Redis orders the events of one time by their IDs.
	if events := log.Events(); len(events) > 0 && events[len(events)-1].At > now {
		for i := range events {
			events[i].At = min(events[i].At, now)
		}
		slices.SortStableFunc(events, func(a, b algorithm.Event) int { return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.ID, b.ID)) })
	}
}

// saveCounter stores c and writes its outputs to request.
func (s *Store) saveCounter(request *storeproto.Counter, c *openCounter, now algorithm.Micros) {
	request.State = c.state
	request.StateLimit = c.limit
	request.Retained = c.retained
	request.Demand = c.demand
	request.Now = now
	if c.log == nil {
		ttl := c.computeTTL()
		c.roundToFloat32()
		s.counters.set(c.id, c.storedCounter, now+ttl)
		return
	}
	request.State = algorithm.State{Used: c.log.Total(), At: now}
	if events := c.log.Events(); len(events) > 0 {
		request.State.At = events[0].At
	}
	unusedAt := max(now+c.log.TimeUntilEmpty(c.limit.Window, now), c.log.Limits.RetainedUntil)
	s.logs.set(c.id, c.log, unusedAt+storeproto.TTLGrace)
}

// ttlMap is a map whose entries expire. The zero value is empty.
type ttlMap[K comparable, V any] map[K]ttlEntry[V]

type ttlEntry[V any] struct {
	value     V
	expiresAt algorithm.Micros
}

func (m ttlMap[K, V]) get(key K, now algorithm.Micros) (value V, found bool) {
	if entry, exists := m[key]; exists && now < entry.expiresAt {
		return entry.value, true
	}
	delete(m, key) // as in Redis, an expired entry stays deleted if the clock goes back
	return value, false
}

func (m *ttlMap[K, V]) set(key K, value V, expiresAt algorithm.Micros) {
	if *m == nil {
		*m = ttlMap[K, V]{}
	}
	(*m)[key] = ttlEntry[V]{value, expiresAt}
}
