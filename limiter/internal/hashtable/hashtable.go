// Package hashtable is an open-addressing hash table of counters, with linear probing. It holds no pointers, so the
// garbage collector never scans it, and two entries share a cache line.
package hashtable

import "math/bits"

// ID identifies a counter. Key is a keyed hash, and never 0. HashTag is below [HashTagCount], and selects the
// counter's Redis Cluster slot.
type ID struct {
	Key     uint64
	HashTag uint16
}

// Bounds of an entry's packed fields.
const (
	HashTagCount = 1 << hashTagBits
	MaxSpecs     = 1 << (32 - hashTagBits)
	MaxPending   = 1<<pendingBits - 1

	hashTagBits = 12
	pendingBits = 16
)

// Entry is one counter, in 32 bytes. The table interprets only its ID.
type Entry struct {
	key            uint64
	Used           float64
	timeAndPending uint64 // the time in the high 48 bits, and the pending amount in the low 16
	Extra          float32
	specAndHashTag uint32 // the spec index in the high 20 bits, and the hash tag in the low 12
}

// ID returns the entry's ID.
func (e *Entry) ID() ID { return ID{e.key, uint16(e.specAndHashTag % HashTagCount)} }

// SpecIndex returns the specIndex of the last SetMetadata.
func (e *Entry) SpecIndex() uint32 { return e.specAndHashTag >> hashTagBits }

// Pending returns the pending amount of the last SetMetadata.
func (e *Entry) Pending() uint16 { return uint16(e.timeAndPending) }

// Age returns now minus the time of the last SetMetadata. It is exact within ±2^47: over four years of microseconds.
func (e *Entry) Age(now int64) int64 {
	return int64(uint64(now)<<pendingBits-e.timeAndPending&^MaxPending) >> pendingBits
}

// SetMetadata sets the packed fields.
func (e *Entry) SetMetadata(specIndex uint32, at int64, pending uint16) {
	e.specAndHashTag = specIndex<<hashTagBits | e.specAndHashTag%HashTagCount
	e.timeAndPending = uint64(at)<<pendingBits | uint64(pending)
}

// Table maps IDs to entries. The zero value is empty. It is not safe for concurrent use, and a pointer
// to an entry is valid only while Version is unchanged.
type Table struct {
	slots   []Entry
	count   int32
	version uint32
}

// A table grows by a quarter at a load of 85%, so a key costs from 32/0.85 = 38 to 47 bytes. At that load, linear
// probing finds a key in 4 probes on average, which is two cache lines.
const (
	maxLoadPercent = 85
	minSlotCount   = 8
)

// Len returns the number of entries.
func (t *Table) Len() int { return int(t.count) }

// SlotCount returns the upper bound of the index for EntryAt.
func (t *Table) SlotCount() int { return len(t.slots) }

// Version changes whenever an entry is inserted, deleted or moved.
func (t *Table) Version() uint32 { return t.version }

// HomeIndex returns the index at which probing for key starts. It depends on the key's high bits.
func (t *Table) HomeIndex(key uint64) int {
	home, _ := bits.Mul64(key, uint64(len(t.slots)))
	return int(home)
}

func (t *Table) nextIndex(i int) int {
	i++
	if i == len(t.slots) {
		return 0
	}
	return i
}

// EntryAt returns the entry at index i, or nil if that slot is empty.
func (t *Table) EntryAt(i int) *Entry {
	if t.slots[i].key == 0 {
		return nil
	}
	return &t.slots[i]
}

// Prefetch reads the two cache lines in which probing for key usually ends, so that the cache misses of several
// calls overlap. The caller must store the result, or the compiler removes the reads.
func (t *Table) Prefetch(key uint64) uint64 {
	if len(t.slots) == 0 {
		return 0
	}
	home := t.HomeIndex(key)
	return t.slots[home].key ^ t.slots[min(home+2, len(t.slots)-1)].key
}

// Find returns the entry for id, or nil.
func (t *Table) Find(id ID) *Entry {
	if t.count == 0 {
		return nil
	}
	if i, found := t.probe(id); found {
		return &t.slots[i]
	}
	return nil
}

// probe returns the index of id, or else that of the empty slot in which to insert it.
func (t *Table) probe(id ID) (index int, found bool) {
	for i := t.HomeIndex(id.Key); ; i = t.nextIndex(i) {
		e := &t.slots[i]
		if e.key == id.Key && uint16(e.specAndHashTag%HashTagCount) == id.HashTag {
			return i, true
		}
		if e.key == 0 {
			return i, false
		}
	}
}

// Insert adds a zero entry for an id that has none.
func (t *Table) Insert(id ID) *Entry {
	if (t.Len()+1)*100 > len(t.slots)*maxLoadPercent {
		t.resize(len(t.slots) + max(len(t.slots)/4, minSlotCount))
	}
	i, _ := t.probe(id)
	t.slots[i] = Entry{key: id.Key, specAndHashTag: uint32(id.HashTag)}
	t.count++
	t.version++
	return &t.slots[i]
}

// Delete removes the entry for id, if there is one. It shifts later entries back, and leaves no tombstone.
func (t *Table) Delete(id ID) {
	if t.Find(id) == nil {
		return
	}
	emptyIndex, _ := t.probe(id)
	for i := t.nextIndex(emptyIndex); t.slots[i].key != 0; i = t.nextIndex(i) {
		if t.probeDistance(t.HomeIndex(t.slots[i].key), i) >= t.probeDistance(emptyIndex, i) {
			t.slots[emptyIndex] = t.slots[i]
			emptyIndex = i
		}
	}
	t.slots[emptyIndex] = Entry{}
	t.count--
	t.version++
}

func (t *Table) probeDistance(from, to int) int {
	if to < from {
		to += len(t.slots)
	}
	return to - from
}

// Shrink resizes a table that is under 1/8 full to a load of 1/2, far enough from both thresholds not to oscillate.
func (t *Table) Shrink() {
	if len(t.slots) > 8*minSlotCount && t.Len() < len(t.slots)/8 {
		t.resize(max(2*t.Len(), minSlotCount))
	}
}

func (t *Table) resize(size int) {
	old := t.slots
	t.slots = make([]Entry, size)
	t.version++
	for i := range old {
		if e := &old[i]; e.key != 0 {
			index, _ := t.probe(e.ID())
			t.slots[index] = *e
		}
	}
}
