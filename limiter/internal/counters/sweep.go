package counters

import (
	"maps"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/clock"
	"github.com/weir-limiter/weir/limiter/internal/hashtable"
)

const (
	// slotsPerLock keeps a sweep from holding a lock for more than some tens of microseconds.
	slotsPerLock = 512
	// evictionSampleSize counters compete for eviction. If half of all counters are evictable, a sample lacks one with
	// a probability of 2^-16.
	evictionSampleSize = 16
	// maxEvictableUsage is the used part of its capacity above which a counter is never evicted, so that a flood of new
	// keys can't reset the counter of a caller who is near its limit.
	maxEvictableUsage = 0.5
)

// Sweep removes one shard's counters that have refilled, and reports those with a backlog from an outage. It releases
// the lock periodically, so it may miss an entry that moves meanwhile.
func (table *Table) Sweep(shardIndex int) {
	s := &table.shards[shardIndex]
	for index, isDone := 0, false; !isDone; {
		index, isDone = s.sweepSlots(index)
	}
}

func (s *shard) sweepSlots(index int) (nextIndex int, isDone bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.table.config.Clock.Read()
	var k Counter
	for end := index + slotsPerLock; index < min(end, s.entries.SlotCount()); {
		countBefore := s.entries.Len()
		if entry := s.entries.EntryAt(index); entry != nil {
			s.loadEntryLocked(&k, entry, t)
			k.sweep(t)
		}
		if s.entries.Len() >= countBefore { // otherwise another entry may have moved to this index
			index++
		}
	}
	if index < s.entries.SlotCount() {
		return index, false
	}
	s.entries.Shrink()
	maps.DeleteFunc(s.settlementStats, func(_ hashtable.ID, stat algorithm.SettlementStat) bool { return stat.ExpiresAt <= t.Now })
	return index, true
}

func (k *Counter) sweep(t clock.Instant) {
	if k.isUnused() {
		k.shard.removeLocked(k.ID)
	} else if (k.hasOutageBacklog() || k.hasOutageEvents()) && !k.isStoreDown() && k.ensureSyncState(t) {
		k.Save(t)
		k.scheduleReport(true)
	}
}

// isUnused reports whether removing the counter would lose nothing.
func (k *Counter) isUnused() bool {
	return k.sync == nil && k.retained == nil && !k.hasRetainedEvents() && k.unreported == 0 && algorithm.Fits(k.Limit.Capacity, k.Balance())
}

// MaintainSyncStates moves the unreported usage of idle counters back into their entries, and renews permits.
func (table *Table) MaintainSyncStates() {
	var k Counter
	table.forEachShard(func(s *shard) {
		if len(s.syncStates) == 0 {
			return
		}
		t := table.config.Clock.Read()
		for id, state := range s.syncStates {
			isRenewalDue := state.isRenewalDue(t)
			if !isRenewalDue && !state.isIdle(t) {
				continue
			}
			s.loadEntryLocked(&k, s.entries.Find(id), t)
			switch {
			case isRenewalDue:
				k.requestPermit(t)
			case !k.Spec.IsShared:
				k.dropSyncState(t)
			case k.isStoreDown():
				// The failure mode needs the last proportion of the demand.
			case state.report.Spent > k.computeMaxUnreportedWithPermit(t) || state.assumedUnconfirmed > 0 || k.hasOutageEvents():
				k.scheduleReport(false)
			case state.hasPermit(t):
			default:
				k.unreported = state.report.Spent
				k.dropSyncState(t)
			}
		}
	})
}

func (s *syncState) isIdle(t clock.Instant) bool {
	isPending := s.isQueued || s.inFlight > 0 || s.awaitedCost > 0
	return t.Mono-s.usedAt >= syncStateTTL && !isPending && (s.overload == nil || s.overload.IsIdle(t.Mono))
}

func (k *Counter) dropSyncState(t clock.Instant) {
	delete(k.shard.syncStates, k.ID)
	k.sync = nil
	k.Save(t)
}

// ReserveEntry reports whether k can be saved. In a full shard it evicts a counter if it can.
func (k *Counter) ReserveEntry(t clock.Instant) bool {
	return k.entry != nil || k.shard.entries.Len() < k.shard.table.maxKeysPerShard || k.shard.evictLocked(k.ID.Key, t)
}

// evictLocked removes an unused counter near newKey's home index, or else the least used one.
func (s *shard) evictLocked(newKey uint64, t clock.Instant) bool {
	var k Counter
	var leastUsed hashtable.ID
	leastUsage := maxEvictableUsage
	index := s.entries.HomeIndex(newKey)
	for sampled := 0; sampled < min(evictionSampleSize, s.entries.Len()); index = (index + 1) % s.entries.SlotCount() {
		entry := s.entries.EntryAt(index)
		if entry == nil {
			continue
		}
		sampled++
		s.loadEntryLocked(&k, entry, t)
		if k.isUnused() {
			s.removeLocked(k.ID)
			return true
		}
		if usage := k.computeUsedFraction(); k.sync == nil && usage <= leastUsage {
			leastUsed = k.ID
			leastUsage = usage
		}
	}
	if leastUsed.Key == 0 {
		s.table.fullAt.Store(t.Mono)
		return false
	}
	s.removeLocked(leastUsed)
	s.table.evictionCount.Add(1)
	return true
}

// computeUsedFraction returns the used part of the capacity, under the current or the retained limit, whichever is higher.
func (k *Counter) computeUsedFraction() float64 {
	fraction := 1 - k.Balance()/k.Limit.Capacity
	if retained := k.retained; retained != nil {
		fraction = max(fraction, retained.Limit.Usage(&retained.State)/retained.Limit.Capacity)
	}
	if k.hasRetainedEvents() {
		total := k.log.Total()
		for _, event := range k.log.RetainedEvents() {
			total += event.Cost
		}
		fraction = max(fraction, total/k.log.Limits.MaxCapacity)
	}
	return fraction
}
