// Package bans holds a worker's copy of the fleet's bans, and replicates it through the store.
//
// There is one [Record] per subject. Records have a total order, and every copy keeps the highest that it has seen, so
// copies converge in whatever order records arrive, and any worker can restore them after the store has lost data.
package bans

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/weir-limiter/weir/internal/wakeup"
	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/hashtable"
)

const (
	// MaxRecords bounds a table and the store at about 25 MB each.
	MaxRecords = 65_536
	// shardCount keeps a shard small enough that an eviction holds its lock for under a millisecond.
	shardCount         = 64
	maxRecordsPerShard = MaxRecords / shardCount
	// evictionBatch amortizes the sort of a full shard.
	evictionBatch = maxRecordsPerShard / 16
)

// Record is a subject's latest ban, or the lifting of one. It is stored in Redis by its JSON tags, and in snapshots by
// its field names: never change either.
type Record struct {
	ID uint64 `json:"id,string"`
	// RuleHash identifies the rule's counters, so it changes when the rule counts other subjects.
	Rule     string       `json:"rule"`
	RuleHash uint64       `json:"rule_hash,string"`
	IsShadow bool         `json:"shadow,omitzero"`
	Counter  hashtable.ID `json:"counter"`
	// EncryptedSubject names the subject for operators.
	EncryptedSubject []byte `json:"subject,omitempty"`
	// Level is 1 for a first ban, and 0 for a lifted one.
	Level     int              `json:"level"`
	StartedAt algorithm.Micros `json:"started"`
	ExpiresAt algorithm.Micros `json:"expires"`
	// RetryAt is when the ban has expired and the counter also admits a request.
	RetryAt algorithm.Micros `json:"retry"`
	// ResetAt is when the record stops mattering, so that the next ban is a first one.
	ResetAt algorithm.Micros `json:"reset"`
	// LiftedAt is when a ban of the subject was last lifted, or 0. Later bans inherit it.
	LiftedAt algorithm.Micros `json:"lifted"`
}

// IsActive reports whether r bans its subject at now.
func (r *Record) IsActive(now algorithm.Micros) bool { return r.Level > 0 && now < r.ExpiresAt }

// Compare orders two records of one subject: the later lifting wins, and then the later expiry.
func (r *Record) Compare(other *Record) int {
	return cmp.Or(cmp.Compare(r.LiftedAt, other.LiftedAt), cmp.Compare(r.ExpiresAt, other.ExpiresAt))
}

// Policy is a rule's ban field, parsed.
type Policy struct {
	Durations  []algorithm.Micros
	ResetAfter algorithm.Micros
}

// Table is safe for concurrent use. Its records are immutable.
type Table struct {
	shards [shardCount]shard
	// changed is notified when there is a record to publish.
	changed  wakeup.Signal
	onLifted func(counter hashtable.ID)
}

type shard struct {
	mu      sync.RWMutex
	records map[uint64]*Record
	// unpublished has the IDs of the records that the store may lack.
	unpublished map[uint64]bool
}

// NewTable returns an empty table. It calls onLifted, with no lock held, before it applies another worker's lifting of a ban.
func NewTable(onLifted func(counter hashtable.ID)) *Table {
	return &Table{changed: wakeup.NewSignal(), onLifted: onLifted}
}

func (t *Table) getShard(id uint64) *shard { return &t.shards[id%shardCount] }

// FindActive returns the ban with that ID if it is active at now, or nil.
func (t *Table) FindActive(id uint64, now algorithm.Micros) *Record {
	s := t.getShard(id)
	s.mu.RLock()
	record := s.records[id]
	s.mu.RUnlock()
	if record == nil || !record.IsActive(now) {
		return nil
	}
	return record
}

// Start bans a subject from ban.StartedAt, for the next duration of policy, and returns the record. The caller sets
// ban.RetryAt to when the counter admits a request. If the subject is banned already, Start returns that ban.
func (t *Table) Start(ban Record, policy *Policy) *Record {
	s := t.getShard(ban.ID)
	s.mu.Lock()
	defer s.mu.Unlock()
	ban.Level = 1
	if previous := s.records[ban.ID]; previous != nil {
		if previous.IsActive(ban.StartedAt) {
			return previous
		}
		ban.LiftedAt = previous.LiftedAt
		if ban.StartedAt < previous.ResetAt {
			ban.Level = previous.Level + 1
		}
	}
	ban.ExpiresAt = ban.StartedAt + policy.Durations[min(ban.Level, len(policy.Durations))-1]
	ban.RetryAt = max(ban.RetryAt, ban.ExpiresAt)
	ban.ResetAt = ban.ExpiresAt + policy.ResetAfter
	s.putLocked(&ban, true)
	t.changed.Notify()
	return &ban
}

// Lift ends ban at now, and makes the subject's next ban a first one.
func (t *Table) Lift(ban *Record, now algorithm.Micros) {
	s := t.getShard(ban.ID)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.putLocked(&Record{ID: ban.ID, ExpiresAt: now, ResetAt: ban.ResetAt, LiftedAt: max(now, ban.LiftedAt+1)}, true)
	t.changed.Notify()
}

// Merge adds records from the store or a snapshot, unless the table has higher ones or they have been reset at now.
func (t *Table) Merge(records []Record, now algorithm.Micros) {
	for _, record := range records {
		if active := t.FindActive(record.ID, now); active != nil && record.LiftedAt > active.LiftedAt {
			t.onLifted(active.Counter)
		}
		s := t.getShard(record.ID)
		s.mu.Lock()
		current := s.records[record.ID]
		if current == nil && now < record.ResetAt || current != nil && record.Compare(current) >= 0 {
			s.putLocked(&record, false)
		}
		s.mu.Unlock()
	}
}

func (s *shard) putLocked(record *Record, isUnpublished bool) {
	if s.records == nil {
		s.records = map[uint64]*Record{}
		s.unpublished = map[uint64]bool{}
	}
	if s.records[record.ID] == nil && len(s.records) >= maxRecordsPerShard {
		s.evictLocked()
	}
	s.records[record.ID] = record
	if isUnpublished {
		s.unpublished[record.ID] = true
	} else {
		delete(s.unpublished, record.ID)
	}
}

// evictLocked drops the records that expire first: those of ended bans, and then the bans closest to their end.
func (s *shard) evictLocked() {
	byExpiry := slices.SortedFunc(maps.Values(s.records), func(a, b *Record) int { return cmp.Compare(a.ExpiresAt, b.ExpiresAt) })
	for _, record := range byExpiry[:evictionBatch] {
		delete(s.records, record.ID)
		delete(s.unpublished, record.ID)
	}
}

// List returns the records that have not been reset at now, in no particular order.
func (t *Table) List(now algorithm.Micros) (records []Record) {
	for i := range t.shards {
		s := &t.shards[i]
		s.mu.RLock()
		for _, record := range s.records {
			if now < record.ResetAt {
				records = append(records, *record)
			}
		}
		s.mu.RUnlock()
	}
	return records
}
