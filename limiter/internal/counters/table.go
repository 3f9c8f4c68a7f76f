// Package counters holds a worker's counters: its own, and its replicas of those in the store. It is the only owner
// of the shard locks and of the state behind them.
//
// A [Counter] is a working copy of one entry. Its methods need the shard's lock, which a caller holds only through a
// [LockSet] or inside [Table.Update]. Methods of [Table] take the locks themselves. A counter's syncState is
// unexported, so only this package reads or writes it, always under that lock.
package counters

import (
	"sync"
	"sync/atomic"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/clock"
	"github.com/weir-limiter/weir/limiter/internal/hashtable"
	"github.com/weir-limiter/weir/limiter/internal/ruleset"
)

const (
	// maxShards keeps the pause of a growing shard well under a millisecond at ten million keys.
	maxShards = 1024
	// minKeysPerShard keeps the random imbalance between shards to a few percent of their capacity.
	minKeysPerShard = 1024
)

// Syncer sends counters to the store. Its methods are called under a shard's lock, and must not block.
type Syncer interface {
	// IsDown reports whether the circuit breaker of hashTag's store shard is open.
	IsDown(hashTag uint16) bool
	// Enqueue adds a counter to the next batch.
	Enqueue(id hashtable.ID)
	// FlushNow sends the next batch of hashTag's store shard without waiting for the sync interval.
	FlushNow(hashTag uint16)
	// EnqueueFirst reports a counter under ref's limit, ahead of the operations that are queued.
	EnqueueFirst(ref Ref)
	// AcquireInBackground takes one slot of ref's concurrency counter. If the store grants it, onAcquired is called
	// later, with no lock held.
	AcquireInBackground(ref Ref, onAcquired func())
}

// Config sets up a Table.
type Config struct {
	Clock   *clock.Clock
	Specs   *ruleset.SpecRegistry
	MaxKeys int
	// AffinityReach is how many workers a counter with affinity reaches.
	AffinityReach int
}

// Table is all the counters of a worker. It is safe for concurrent use.
type Table struct {
	config          Config
	shards          []shard
	maxKeysPerShard int
	// syncer is nil without a store. Then no spec is shared.
	syncer Syncer

	workerCount   atomic.Int32
	regionShares  atomic.Pointer[map[uint64]float64]
	evictionCount atomic.Uint64
	fullAt        clock.Timestamp
}

// shard is the counters behind one lock. It fills two cache lines, so that shards share none. An ordinary check reads
// only the first.
type shard struct {
	mu      sync.Mutex
	entries hashtable.Table
	table   *Table
	// The maps hold what doesn't fit an entry. Each is nil until it is needed.
	syncStates map[hashtable.ID]*syncState
	// lowBalanceHints has the keys of counters that other workers have found nearly empty.
	lowBalanceHints map[uint64]bool

	logs map[hashtable.ID]*algorithm.Log
	// retained has the usage under an earlier limit, for the entries whose Used has its sign bit set.
	retained        map[hashtable.ID]*algorithm.Retained
	settlementStats map[hashtable.ID]algorithm.SettlementStat
	_               [40]byte
}

// NewTable returns an empty table.
func NewTable(config Config) *Table {
	shardCount := 1
	for shardCount < maxShards && 2*shardCount*minKeysPerShard <= config.MaxKeys {
		shardCount *= 2
	}
	table := &Table{config: config, shards: make([]shard, shardCount), maxKeysPerShard: config.MaxKeys / shardCount}
	for i := range table.shards {
		table.shards[i].table = table
	}
	return table
}

// SetSyncer must be called before the first shared counter is used.
func (table *Table) SetSyncer(syncer Syncer) { table.syncer = syncer }

// SetWorkerCount sets the size of the fleet.
func (table *Table) SetWorkerCount(count int) { table.workerCount.Store(int32(count)) }

// GetWorkerCount returns the size of the fleet, or 0 before the first heartbeat.
func (table *Table) GetWorkerCount() int { return int(table.workerCount.Load()) }

// GetEvictionCount returns how many counters with usage were dropped for new ones.
func (table *Table) GetEvictionCount() uint64 { return table.evictionCount.Load() }

// GetFullAt returns the monotonic time at which a new counter last found no free entry.
func (table *Table) GetFullAt() algorithm.Micros { return table.fullAt.Load() }

// GetShardCount bounds the shardIndex arguments.
func (table *Table) GetShardCount() int { return len(table.shards) }

// CountKeys returns the number of counters.
func (table *Table) CountKeys() (count int) {
	table.forEachShard(func(s *shard) { count += s.entries.Len() })
	return count
}

// CollectSpecIndexes returns the index of each spec that an entry refers to.
func (table *Table) CollectSpecIndexes() map[uint32]bool {
	indexes := map[uint32]bool{}
	table.forEachShard(func(s *shard) {
		s.forEachEntryLocked(func(entry *hashtable.Entry) { indexes[entry.SpecIndex()] = true })
	})
	return indexes
}

// Remove forgets a counter, and its unreported usage.
func (table *Table) Remove(id hashtable.ID) {
	s := table.getShard(id.Key)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.removeLocked(id)
}

// Ref names a counter and the limit under which to use it.
type Ref struct {
	ID    hashtable.ID
	Spec  *ruleset.Spec
	Limit algorithm.Limit
	// IsStale marks a limit from a ticket, which an edit may have replaced.
	IsStale bool
}

// Update calls update with ref's counter, loaded as of t, under its shard's lock.
func (table *Table) Update(ref Ref, t clock.Instant, update func(*Counter)) {
	var k Counter
	defer table.lockAndLoad(&k, ref, t).Unlock()
	update(&k)
}

// lockAndLoad loads ref's counter into k, and returns its shard's lock, which the caller must release. Unlike Update, it
// lets k stay on the stack.
func (table *Table) lockAndLoad(k *Counter, ref Ref, t clock.Instant) *sync.Mutex {
	k.shard = table.getShard(ref.ID.Key)
	k.shard.mu.Lock()
	k.loadRef(ref, t)
	return &k.shard.mu
}

func (table *Table) getShardIndex(key uint64) int { return int(key) & (len(table.shards) - 1) }

func (table *Table) getShard(key uint64) *shard { return &table.shards[table.getShardIndex(key)] }

// forEachShard calls visit under each shard's lock in turn.
func (table *Table) forEachShard(visit func(*shard)) {
	for i := range table.shards {
		s := &table.shards[i]
		s.mu.Lock()
		visit(s)
		s.mu.Unlock()
	}
}

func (s *shard) forEachEntryLocked(visit func(*hashtable.Entry)) {
	for index := range s.entries.SlotCount() {
		if entry := s.entries.EntryAt(index); entry != nil {
			visit(entry)
		}
	}
}

func (s *shard) removeLocked(id hashtable.ID) {
	s.entries.Delete(id)
	delete(s.logs, id)
	delete(s.syncStates, id)
	delete(s.retained, id)
}

// setInMap is (*m)[key] = value, for a map that may be nil.
func setInMap[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

// LockSet holds the locks of several counters at once. It takes them in the order of their shards, so two sets
// can't deadlock. The zero value is empty.
type LockSet struct {
	head *Counter
	// prefetched keeps the compiler from dropping the reads that warm the cache.
	prefetched uint64
}

// Add inserts a bound counter, which must not be in the set yet.
func (set *LockSet) Add(k *Counter) {
	link := &set.head
	for *link != nil && (*link).shardIndex < k.shardIndex {
		link = &(*link).nextLocked
	}
	k.nextLocked = *link
	*link = k
}

// Lock takes the locks. It also starts loading each counter's entry, so that the cache misses overlap.
func (set *LockSet) Lock() {
	var locked *shard
	for k := set.head; k != nil; k = k.nextLocked {
		if k.shard != locked {
			locked = k.shard
			locked.mu.Lock()
		}
	}
	if set.head == nil || set.head.nextLocked == nil {
		return // a single miss has nothing to overlap with
	}
	for k := set.head; k != nil; k = k.nextLocked {
		set.prefetched = k.shard.entries.Prefetch(k.ID.Key)
	}
}

// Unlock releases the locks.
func (set *LockSet) Unlock() {
	var unlocked *shard
	for k := set.head; k != nil; k = k.nextLocked {
		if k.shard != unlocked {
			unlocked = k.shard
			unlocked.mu.Unlock()
		}
	}
}
