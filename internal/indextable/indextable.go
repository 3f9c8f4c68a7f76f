// Package indextable finds the index of a key in a list that the caller holds. It takes 8 bytes per key, where a map
// from strings takes about 55.
package indextable

import (
	"hash/maphash"
	"slices"
)

// NotFound is the index of a key that has not been added.
const NotFound = -1

// Table is a hash table of indexes, with open addressing and a fixed capacity.
type Table[K comparable] struct {
	getKey func(index int) K
	seed   maphash.Seed
	// slots is at most half full, which keeps a search to under three probes on average.
	slots []int32
}

// New returns an empty table for at most capacity keys. getKey returns the key at an index that has been added.
func New[K comparable](capacity int, getKey func(index int) K) *Table[K] {
	return &Table[K]{getKey, maphash.MakeSeed(), slices.Repeat([]int32{NotFound}, 2*capacity+1)}
}

// Add records index. It replaces an earlier one with the same key.
func (t *Table[K]) Add(index int) { *t.findSlot(t.getKey(index)) = int32(index) }

// Find returns the index of key, or [NotFound].
func (t *Table[K]) Find(key K) int { return int(*t.findSlot(key)) }

// findSlot returns the slot that has the index of key, or else a free one.
func (t *Table[K]) findSlot(key K) *int32 {
	for hash := maphash.Comparable(t.seed, key); ; hash++ {
		slot := &t.slots[hash%uint64(len(t.slots))]
		if *slot == NotFound || t.getKey(int(*slot)) == key {
			return slot
		}
	}
}
