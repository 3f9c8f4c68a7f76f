// Package flatmap is a hash table for keys that are hashes already. Unlike a Go map, it updates a value in place
// with one probe, and it can prefetch, so that the cache misses of a batch of updates overlap.
package flatmap

import (
	"iter"

	"github.com/weir-limiter/weir/internal/timeslice"
)

const (
	// maxLoadPercent keeps linear probing at two probes on average for a key that is present, and four for a new one.
	maxLoadPercent = 62
	minSlotCount   = 8
)

// Map maps keys whose low bits are uniformly distributed to values. It treats the key 0 as 1. The zero value is empty.
// It is not safe for concurrent use, and a pointer to a value is valid until the next insertion or deletion.
type Map[V any] struct {
	// Job, if set, yields during the operations that visit every slot. The map must not be used meanwhile.
	Job *timeslice.Job

	slots []slot[V] // the length is a power of two
	count int
	// prefetched keeps the compiler from dropping the read in Prefetch.
	prefetched uint64
}

type slot[V any] struct {
	key   uint64 // 0 if the slot is free
	value V
}

// Len returns the number of keys.
func (m *Map[V]) Len() int { return m.count }

// SlotCount returns the number of slots that are allocated.
func (m *Map[V]) SlotCount() int { return len(m.slots) }

// Prefetch reads the slot at which probing for key starts. No branch depends on the result, so the cache misses of
// consecutive calls overlap.
func (m *Map[V]) Prefetch(key uint64) {
	if len(m.slots) > 0 {
		m.prefetched = m.slots[key&uint64(len(m.slots)-1)].key
	}
}

// Find returns the value of key, or nil.
func (m *Map[V]) Find(key uint64) *V {
	if m.count == 0 {
		return nil
	}
	if s := m.findSlot(max(key, 1)); s.key != 0 {
		return &s.value
	}
	return nil
}

// FindOrInsert returns the value of key, which is zero unless the key existed.
func (m *Map[V]) FindOrInsert(key uint64) (value *V, existed bool) {
	if isOverloaded(m.count+1, len(m.slots)) {
		m.resizeFor(m.count + 1)
	}
	key = max(key, 1)
	s := m.findSlot(key)
	existed = s.key != 0
	if !existed {
		s.key = key
		m.count++
	}
	return &s.value, existed
}

// findSlot returns the slot of key, or the free slot where it belongs.
func (m *Map[V]) findSlot(key uint64) *slot[V] {
	mask := uint64(len(m.slots) - 1)
	for i := key; ; i++ {
		if s := &m.slots[i&mask]; s.key == key || s.key == 0 {
			return s
		}
	}
}

// All yields each key and its value, in no particular order.
func (m *Map[V]) All() iter.Seq2[uint64, *V] {
	return func(yield func(uint64, *V) bool) {
		for i := range m.slots {
			m.Job.Step()
			if s := &m.slots[i]; s.key != 0 && !yield(s.key, &s.value) {
				return
			}
		}
	}
}

// DeleteFunc removes the keys for which shouldDelete returns true, and shrinks the table to fit the rest.
func (m *Map[V]) DeleteFunc(shouldDelete func(key uint64, value *V) bool) {
	for i := range m.slots {
		m.Job.Step()
		if s := &m.slots[i]; s.key != 0 && shouldDelete(s.key, &s.value) {
			s.key = 0
			m.count--
		}
	}
	m.resizeFor(m.count) // this also closes the gaps in the probe sequences
}

// Clear removes every key, and keeps the slots.
func (m *Map[V]) Clear() {
	clear(m.slots)
	m.count = 0
}

func isOverloaded(keyCount, slotCount int) bool { return 100*keyCount > maxLoadPercent*slotCount }

// resizeFor moves the keys to the smallest table that holds keyCount.
func (m *Map[V]) resizeFor(keyCount int) {
	slotCount := minSlotCount
	for isOverloaded(keyCount, slotCount) {
		slotCount *= 2
	}
	previous := m.slots
	m.slots = make([]slot[V], slotCount)
	for i := range previous {
		m.Job.Step()
		if s := &previous[i]; s.key != 0 {
			*m.findSlot(s.key) = *s
		}
	}
}
