package counters

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/clock"
	"github.com/weir-limiter/weir/limiter/internal/hashtable"
	"github.com/weir-limiter/weir/limiter/internal/ruleset"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

// This file has what package storesync does with counters: it takes their reports, and applies the store's replies.

// ShardInfo is what the client of a store shard knows that reports and replies depend on.
type ShardInfo struct {
	// ClockLead is how far the store shard's clock is ahead of the worker's date.
	ClockLead algorithm.Micros
	// OutageEndedAt is when its circuit breaker last closed.
	OutageEndedAt algorithm.Micros
	// IsDistant says that callers' deadlines may not cover its round trip.
	IsDistant bool
	Random    *rand.Rand
}

// roundLeadToWindows returns ClockLead to the nearest whole window. The remainder shifts only a boundary.
func (info *ShardInfo) roundLeadToWindows(limit *algorithm.Limit) algorithm.Micros {
	return algorithm.MicrosOf(info.ClockLead.Duration().Round(limit.Window.Duration()))
}

// Dequeue notes that id has left the queue of reports, and returns the limit to report it under. It reports false
// if there is no such shared counter.
func (table *Table) Dequeue(id hashtable.ID, t clock.Instant) (ref Ref, isShared bool) {
	s := table.getShard(id.Key)
	s.mu.Lock()
	defer s.mu.Unlock()
	entry := s.entries.Find(id)
	if entry == nil {
		return ref, false
	}
	spec := table.config.Specs.Get(entry.SpecIndex())
	hasUnreported := entry.Pending() > 0
	if state := s.syncStates[id]; state != nil {
		state.isQueued = false
		state.isFlushPending = false
		spec = state.spec
		hasUnreported = state.report.Spent+state.report.SpentPrevious > 0
	}
	if latest := spec.GetLatest(); !hasUnreported {
		spec = latest
	} else if latest != spec {
		// The usage is reported under the limit that admitted it. The edited limit follows in a later batch.
		table.syncer.Enqueue(id)
	}
	var k Counter
	table.Bind(&k, id, spec, t)
	k.ApplyRegionShare(1)
	return k.GetRef(), k.Spec.IsShared
}

// TakeReport fills in request with all that the worker has to report on ref's counter, which then counts as in flight.
func (table *Table) TakeReport(ref Ref, request *storeproto.Counter, info *ShardInfo, t clock.Instant) {
	*request = storeproto.Counter{
		ID: ref.ID, Limit: ref.Limit, LimitChangedAt: ref.Spec.GetChangedAt(t), StaleLimit: ref.IsStale,
		DemandTable: request.DemandTable[:0],
	}
	var k Counter
	defer table.lockAndLoad(&k, ref, t).Unlock()
	if k.Limit.Window == ref.Limit.Window && storeproto.IsRestorable(&ref.Limit) {
		request.Replica = k.getReplica(t)
		request.Replica.At += info.ClockLead
	}
	isFromOutage := k.dropRefilledOutageUsage()
	if s := k.sync; s != nil {
		request.Report = s.report
		s.report = storeproto.Report{At: t.Mono}
		s.inFlight += request.Spent + s.backgroundCost
		s.backgroundCost = 0
		if s.overload != nil && s.overload.IsReportDue(k.getReach(), t.Mono) {
			request.DemandTable, request.DemandTableDecay = s.overload.AppendDemandReport(request.DemandTable, info.OutageEndedAt, t.Mono)
		}
	} else if k.entry != nil && k.entry.Pending() > 0 {
		request.Report = storeproto.Report{Spent: k.unreported, Attempted: k.unreported, NoDebt: isFromOutage}
		k.unreported = 0
		k.Save(t)
	}
	request.At = t.Now + info.roundLeadToWindows(&k.Limit)
	if k.hasOutageEvents() {
		var oldestAt algorithm.Micros
		request.Spent, oldestAt = k.takeOutageEvents()
		request.At = t.ToDate(oldestAt) + info.ClockLead
		request.Replica.Used += request.Spent
		request.Replica.At = min(request.Replica.At, request.At)
	}
	if k.Limit.Kind == algorithm.Bucket {
		// What the replica no longer shows as used has refilled, unless other workers spent meanwhile.
		request.Refilled = max(request.Spent-k.state.Used-k.state.Debt, 0)
	}
}

// hasOutageEvents reports whether a shared sliding log has events that a failure mode admitted.
func (k *Counter) hasOutageEvents() bool {
	isLocal := func(event algorithm.Event) bool { return event.ID != 0 }
	return k.log != nil && k.Limit.Kind == algorithm.SlidingLog && k.Spec.IsShared && slices.ContainsFunc(k.log.Events(), isLocal)
}

// takeOutageEvents merges those events into the store's total, and returns their cost and the time of the oldest.
// The store records them as one event at that time, so they expire early rather than late.
func (k *Counter) takeOutageEvents() (cost float64, oldestAt algorithm.Micros) {
	events := k.log.Events()
	for _, event := range slices.Backward(events) {
		if event.ID != 0 {
			cost += event.Cost
			oldestAt = event.At
		}
	}
	ownCost := math.Floor(cost / k.computeOutageWeight())
	total, firstAt := k.log.Total()-cost+ownCost, events[0].At
	k.log.Clear()
	k.log.SetRemoteTotal(firstAt, total)
	return ownCost, oldestAt
}

// getReplica returns the usage that the worker knows of, without what it only assumed of other workers.
func (k *Counter) getReplica(t clock.Instant) storeproto.Replica {
	if k.log != nil {
		for _, event := range k.log.Events() {
			if event.ID == 0 { // the store's total
				return storeproto.Replica{Used: event.Cost, At: t.ToDate(event.At)}
			}
		}
	}
	assumed := k.getAssumedUsage()
	replica := storeproto.Replica{Debt: max(k.state.Debt-assumed, 0), At: t.Now}
	replica.Used = max(k.state.Used+k.state.Debt-assumed, 0) - replica.Debt
	if k.Limit.Kind == algorithm.SlidingWindow {
		replica.Previous = max(k.state.Previous-assumed, 0)
	}
	return replica
}

// dropRefilledOutageUsage reports whether the unreported usage is from an outage. If so, a bucket keeps only the part
// that has not refilled, because the store takes a report as spent just now.
func (k *Counter) dropRefilledOutageUsage() (isFromOutage bool) {
	unreported, assumed := &k.unreported, 0.0
	if s := k.sync; s == nil {
		isFromOutage = k.hasOutageBacklog()
	} else {
		isFromOutage = s.report.NoDebt
		unreported = &s.report.Spent
		assumed = s.assumedUnreported
		s.assumedUnreported = 0
	}
	used := k.state.Used + k.state.Debt
	if isFromOutage && k.Limit.Kind == algorithm.Bucket && used < *unreported+assumed {
		*unreported *= used / (*unreported + assumed)
	}
	return isFromOutage
}

// AbandonReport forgets the usage in flight for id. The replica keeps it, so a restorable counter gets it back.
func (table *Table) AbandonReport(id hashtable.ID) {
	s := table.getShard(id.Key)
	s.mu.Lock()
	defer s.mu.Unlock()
	if state := s.syncStates[id]; state != nil {
		state.inFlight = 0
	}
}

// Reply is the store's answer for one counter.
type Reply struct {
	*storeproto.Counter
	// SentAt is when the batch was sent, and GrantedCost what it charged the counter for waiting checks.
	SentAt      algorithm.Micros
	GrantedCost float64
}

// ApplyReply updates the replica of ref's counter. It reports whether other workers need a low-balance hint for it.
func (table *Table) ApplyReply(ref Ref, reply Reply, info *ShardInfo, t clock.Instant) (needsHint bool) {
	var k Counter
	defer table.lockAndLoad(&k, ref, t).Unlock()
	if k.entry == nil && (ref.IsStale || !k.ReserveEntry(t)) {
		// No replica is kept. But the worker that checks this key may know nothing of a settled cost.
		k.state = reply.State
		k.Limit = reply.StateLimit
		return k.updateLowBalanceHint(t)
	}
	k.applyRemoteRetained(reply.Counter, t)
	usageSinceSent := k.applyRemoteState(reply, info, t)
	if k.sync != nil {
		k.sync.applyReply(reply, k.Balance()+usageSinceSent, info.Random.Float64(), t)
	}
	needsHint = k.updateLowBalanceHint(t)
	if k.entry != nil || k.log != nil || k.Limit.Kind != algorithm.Concurrency {
		k.Save(t)
	}
	return needsHint
}

// applyRemoteState replaces the replica with the store's state plus the usage since the batch was sent, and returns that usage.
func (k *Counter) applyRemoteState(reply Reply, info *ShardInfo, t clock.Instant) (usageSinceSent float64) {
	k.dropRefilledOutageUsage()
	if k.Limit.Kind.UsesLog() {
		// Events that a failure mode admitted stay. Any worker may release a slot, so
		// the total of slots serves only the checks that can't wait for a distant store.
		if k.Limit.Kind == algorithm.SlidingLog || info.IsDistant && (k.entry != nil || reply.State.Used > 0) {
			oldestAt := reply.SentAt - (reply.Now - reply.State.At)
			k.getOrCreateLog().SetRemoteTotal(oldestAt, reply.State.Used)
		} else if k.log != nil {
			k.log.SetRemoteTotal(reply.SentAt, 0)
		}
		return 0
	}
	usageSinceSent = k.getUnreported()
	k.state = reply.State
	if k.Limit.Kind == algorithm.Bucket {
		// Dating the state from when it was requested can only overestimate the balance.
		k.state.At = t.ToDate(reply.SentAt)
		k.Limit.Charge(&k.state, usageSinceSent)
		k.Limit.Advance(&k.state, t.Now)
	} else {
		k.state.At -= info.roundLeadToWindows(&k.Limit)
		k.Limit.Advance(&k.state, t.Now)
		k.Limit.Charge(&k.state, usageSinceSent)
	}
	return usageSinceSent
}

func (s *syncState) applyReply(reply Reply, balance, dither float64, t clock.Instant) {
	s.recordAnsweredReport(reply.Attempted, t)
	s.unbudgeted = reply.GrantedCost
	if t.Mono-s.usedShareAt < freshStateTTL {
		s.unbudgeted += s.inFlight
	}
	s.inFlight = 0
	s.assumedUnconfirmed = 0
	s.syncedAt = reply.SentAt
	s.roundTrip = t.Mono - reply.SentAt
	s.syncedBalance = balance
	s.fleetDemand = reply.Demand
	s.dither = dither
	if reply.Restored > 0 {
		s.hasSentHint = false // the store lost the hint too
	}
	if s.overload != nil && reply.DemandTableDecay > 0 {
		s.overload.ApplyFleetDemand(reply.DemandTable, t.Mono)
	}
}

// ScheduleUnreported enqueues every counter that has unreported usage. If hasMore is set, it ran out of syncStates and
// must be called again once the queue has been sent.
func (table *Table) ScheduleUnreported() (hasMore bool) {
	var k Counter
	table.forEachShard(func(s *shard) {
		t := table.config.Clock.Read()
		for id, state := range s.syncStates {
			s.loadEntryLocked(&k, s.entries.Find(id), t)
			if state.report.Spent+state.report.SpentPrevious+state.inFlight == 0 && !state.isQueued {
				k.dropSyncState(t)
			}
		}
		s.forEachEntryLocked(func(entry *hashtable.Entry) {
			if entry.Pending() == 0 && s.logs[entry.ID()] == nil {
				return
			}
			s.loadEntryLocked(&k, entry, t)
			if !k.Spec.IsShared || k.sync == nil && k.unreported == 0 && !k.hasOutageEvents() {
				return
			}
			if !k.ensureSyncState(t) {
				hasMore = true
				return
			}
			k.Save(t)
			k.scheduleReport(false)
		})
	})
	return hasMore
}

// ResyncFilter selects the shared counters to send to the store although they have nothing to report.
type ResyncFilter struct {
	// RuleHashes selects all counters of these rules.
	RuleHashes map[uint64]bool
	// IncludesRestorable selects restorable counters with more usage than the fleet may leave unreported.
	IncludesRestorable bool
}

// AppendResyncIDs appends the counters of one shard that filter selects.
func (table *Table) AppendResyncIDs(ids []hashtable.ID, shardIndex int, filter ResyncFilter) []hashtable.ID {
	s := &table.shards[shardIndex]
	s.mu.Lock()
	defer s.mu.Unlock()
	t := table.config.Clock.Read()
	var k Counter
	hasUsageToRestore := func(entry *hashtable.Entry, spec *ruleset.Spec) bool {
		if !storeproto.IsRestorable(&spec.Limit) {
			return false
		}
		s.loadEntryLocked(&k, entry, t)
		return k.Limit.Capacity-k.Balance() > storeproto.MaxUnreportedFraction*k.Limit.Capacity
	}
	s.forEachEntryLocked(func(entry *hashtable.Entry) {
		spec := table.config.Specs.Get(entry.SpecIndex()).GetLatest()
		if spec.IsShared && (filter.RuleHashes[spec.RuleHash] || filter.IncludesRestorable && hasUsageToRestore(entry, spec)) {
			ids = append(ids, entry.ID())
		}
	})
	return ids
}
