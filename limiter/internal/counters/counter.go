package counters

import (
	"math"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/budget"
	"github.com/weir-limiter/weir/limiter/internal/clock"
	"github.com/weir-limiter/weir/limiter/internal/hashtable"
	"github.com/weir-limiter/weir/limiter/internal/ruleset"
)

// hasSyncState, as an entry's pending amount, says that the counter's syncState holds its unreported usage.
const hasSyncState = hashtable.MaxPending

// Counter is a working copy of one entry, advanced to the present.
type Counter struct {
	ID   hashtable.ID
	Spec *ruleset.Spec
	// Limit is Spec's limit in the current period, after any scaling.
	Limit algorithm.Limit

	shard      *shard
	nextLocked *Counter
	// entry is nil for a new counter. It is valid while the hash table's version equals entriesVersion.
	entry          *hashtable.Entry
	entriesVersion uint32
	shardIndex     int32

	state algorithm.State
	log   *algorithm.Log
	// retained is nil unless the counter has usage under an earlier limit.
	retained *algorithm.Retained
	sync     *syncState
	// unreported is the usage that the store hasn't been sent, while sync is nil.
	unreported float64
}

// Bind points k at a counter, with the limit that holds at t. It needs no lock.
func (table *Table) Bind(k *Counter, id hashtable.ID, spec *ruleset.Spec, t clock.Instant) {
	shardIndex := table.getShardIndex(id.Key)
	k.ID = id
	k.Spec = spec
	k.shard = &table.shards[shardIndex]
	k.shardIndex = int32(shardIndex)
	spec.LimitAt(&k.Limit, t.Now)
}

// GetRef returns a reference to k under its current limit. It needs no lock.
func (k *Counter) GetRef() Ref { return Ref{ID: k.ID, Spec: k.Spec, Limit: k.Limit} }

// Load reads the counter, and converts it to k.Limit if it was saved under another limit.
func (k *Counter) Load(t clock.Instant) { k.decode(k.shard.entries.Find(k.ID), t) }

// loadEntryLocked loads an entry under its own spec, or the one that edits have replaced it with.
func (s *shard) loadEntryLocked(k *Counter, entry *hashtable.Entry, t clock.Instant) {
	spec := s.table.config.Specs.Get(entry.SpecIndex()).GetLatest()
	s.table.Bind(k, entry.ID(), spec, t)
	k.decode(entry, t)
}

// loadRef loads ref's counter. A stale limit yields to the entry's own, unless it is larger. For a shared counter the
// store makes that choice.
func (k *Counter) loadRef(ref Ref, t clock.Instant) {
	entry := k.shard.entries.Find(ref.ID)
	if entry != nil && ref.IsStale {
		k.shard.loadEntryLocked(k, entry, t)
		if ref.Spec.Capacity <= k.Spec.Capacity || ref.Spec.IsShared || ref.Limit.Kind.UsesLog() {
			return
		}
	}
	k.ID = ref.ID
	k.Spec = ref.Spec
	k.Limit = ref.Limit
	if k.Limit.IsCalendar {
		k.Spec.SetPeriod(&k.Limit, t.Now)
	}
	k.Load(t)
}

// decode is the inverse of Save.
func (k *Counter) decode(entry *hashtable.Entry, t clock.Instant) {
	k.entry = entry
	k.entriesVersion = k.shard.entries.Version()
	k.state = algorithm.State{At: t.Now}
	k.log, k.retained, k.sync = nil, nil, nil
	k.unreported = 0
	if entry == nil {
		return
	}
	savedSpec := k.Spec
	if entry.SpecIndex() != savedSpec.Index {
		savedSpec = k.shard.table.config.Specs.Get(entry.SpecIndex())
	}
	age := algorithm.Micros(entry.Age(int64(savedSpec.GetTimestamp(t))))
	k.state.At = t.Now - age
	k.state.Used = entry.Used
	if math.Signbit(entry.Used) {
		k.state.Used = -entry.Used
		k.loadRetained(t)
	}
	if extra := float64(entry.Extra); savedSpec.Kind != algorithm.SlidingWindow {
		k.state.Debt = extra
	} else {
		k.state.Previous = math.Abs(extra)
		if math.Signbit(extra) {
			k.state.Debt = max(k.state.Used-savedSpec.Limit.Amount, 0)
			k.state.Used -= k.state.Debt
		}
	}

	if pending := entry.Pending(); pending == hasSyncState {
		k.sync = k.shard.syncStates[k.ID]
		k.sync.advanceReport(&k.Limit, t)
	} else if pending > 0 && k.Spec.IsShared {
		k.unreported = budget.DecayUnreported(&k.Limit, k.getReach(), float64(pending), age, t)
	}

	switch {
	case k.Limit.Kind.UsesLog():
		k.loadLog(savedSpec, t)
	case savedSpec != k.Spec:
		k.switchSpec(savedSpec, t)
	default:
		k.Limit.Advance(&k.state, t.Now)
	}
}

// Save writes the counter to its entry. For a new counter, ReserveEntry must have succeeded.
//
// An entry has two numbers. Used is state.Used, negated if usage is retained. Extra is the debt. A sliding window
// needs Extra for state.Previous, so its debt is added to Used, and Extra is negated to say so.
func (k *Counter) Save(t clock.Instant) {
	if k.entriesVersion != k.shard.entries.Version() {
		k.entry = k.shard.entries.Find(k.ID)
	}
	if k.entry == nil {
		k.insertEntry()
	}
	k.entriesVersion = k.shard.entries.Version()

	used, extra := k.state.Used, k.state.Debt
	isSliding := k.Limit.Kind == algorithm.SlidingWindow
	if isSliding {
		used += k.state.Debt
		extra = k.state.Previous
	}
	if k.retained != nil {
		used = -used
	}
	k.entry.Used = used
	k.entry.Extra = roundDownToFloat32(extra)
	if isSliding && k.state.Debt > 0 {
		k.entry.Extra = -k.entry.Extra
	}
	pending := uint16(hasSyncState)
	if k.sync == nil {
		pending = uint16(min(k.unreported, hasSyncState-1))
	}
	k.entry.SetMetadata(k.Spec.Index, int64(k.Spec.GetTimestamp(t)+k.state.At-t.Now), pending)
}

func (k *Counter) insertEntry() {
	k.entry = k.shard.entries.Insert(k.ID)
	// Another counter of the same check may have evicted this one.
	if k.log != nil {
		k.shard.logs[k.ID] = k.log
	}
	if k.retained != nil {
		k.shard.retained[k.ID] = k.retained
	}
}

// roundDownToFloat32 rounds in the caller's favor. Integers up to 2^24 are exact.
func roundDownToFloat32(value float64) float32 {
	if value <= 0 {
		return 0
	}
	rounded := float32(value)
	if float64(rounded) > value {
		return math.Nextafter32(rounded, 0)
	}
	return rounded
}

// Balance returns what may be spent. It is negative after an overshoot.
func (k *Counter) Balance() float64 {
	if k.log != nil {
		return k.Limit.Capacity - k.log.Total()
	}
	return k.Limit.Balance(&k.state)
}

// TimeUntilAvailable returns the time until cost fits, if nothing else is spent. For concurrency it estimates when a
// slot is released.
func (k *Counter) TimeUntilAvailable(cost float64, t clock.Instant) algorithm.Micros {
	wait := k.computeWait(cost, t)
	if k.Limit.Kind != algorithm.Concurrency {
		return wait
	}
	meanHoldTime := k.shard.settlementStats[k.ID]
	return k.EstimateSlotWait(wait, algorithm.Micros(meanHoldTime.ValueAt(t.Now)))
}

// TimeUntilFull returns the time until the balance equals the capacity. Only a log needs the lock for it.
func (k *Counter) TimeUntilFull(t clock.Instant) algorithm.Micros {
	return k.computeWait(k.Limit.Capacity, t)
}

func (k *Counter) computeWait(cost float64, t clock.Instant) algorithm.Micros {
	if k.log != nil {
		return k.log.TimeUntilAvailable(&k.Limit, cost, math.MaxInt, t.Mono)
	}
	return k.Limit.TimeUntilAvailable(k.state, cost)
}

// EstimateSlotWait returns the wait for a slot whose lease ends in leaseLeft. If meanHoldTime is 0, the mean over the
// rule's counters on this worker is used. It needs no lock.
func (k *Counter) EstimateSlotWait(leaseLeft, meanHoldTime algorithm.Micros) algorithm.Micros {
	if meanHoldTime == 0 {
		meanHoldTime = k.Spec.GetMeanHoldTime()
	}
	return k.Limit.EstimateSlotWait(leaseLeft, meanHoldTime)
}

// Charge spends amount, whether or not it fits, and saves the counter. eventID identifies it in a log.
func (k *Counter) Charge(amount float64, eventID uint64, t clock.Instant) {
	switch {
	case amount <= 0:
	case k.Limit.Kind.UsesLog():
		k.getOrCreateLog().Add(algorithm.Event{ID: eventID, At: t.Mono, Cost: amount})
	default:
		k.Limit.Charge(&k.state, amount)
		if k.retained != nil {
			k.retained.Adjust(&k.Limit, amount, t.Now)
		}
	}
	k.Save(t)
}

func (k *Counter) getOrCreateLog() *algorithm.Log {
	if k.log == nil {
		k.log = &algorithm.Log{Limits: algorithm.LogLimits{Window: k.Limit.Window, MaxCapacity: k.Limit.Capacity}}
		setInMap(&k.shard.logs, k.ID, k.log)
	}
	return k.log
}
