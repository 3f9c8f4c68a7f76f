package directory

import (
	"cmp"
	"math/bits"
	"slices"
	"strings"
	"time"
)

// keyShard holds the keys whose IDs start with the same shardBits bits. It is immutable, and nil when it was never
// written. Its entries contain no pointer, so the garbage collector does not scan them.
type keyShard struct {
	// entries is sorted by ID.
	entries []keyEntry
	// text is the tenant and then the user of each entry.
	text string
}

type keyEntry struct {
	id KeyID
	// expiresAt is in Unix microseconds, or 0.
	expiresAt                int64
	textOffset               uint32
	tenantLength, userLength uint16
}

func (id KeyID) getShardIndex() uint64 { return id.hi >> (64 - shardBits) }

func (id KeyID) compare(other KeyID) int {
	return cmp.Or(cmp.Compare(id.hi, other.hi), cmp.Compare(id.lo, other.lo))
}

// truncateTime returns t as it is stored.
func truncateTime(t time.Time) time.Time { return t.UTC().Truncate(time.Microsecond) }

// findEntry interpolates, because IDs are uniformly distributed. Of n entries it scans about sqrt(n)/3 adjacent
// ones, which causes fewer cache misses than a binary search.
func (s *keyShard) findEntry(id KeyID) *keyEntry {
	if s == nil || len(s.entries) == 0 {
		return nil
	}
	estimate, _ := bits.Mul64(id.hi<<shardBits, uint64(len(s.entries)))
	i := int(estimate)
	for i > 0 && s.entries[i].id.hi >= id.hi {
		i--
	}
	for ; i < len(s.entries) && s.entries[i].id.hi <= id.hi; i++ {
		if s.entries[i].id == id {
			return &s.entries[i]
		}
	}
	return nil
}

func (s *keyShard) getOwner(entry *keyEntry) (tenant, user string) {
	text := s.text[entry.textOffset:]
	return text[:entry.tenantLength], text[entry.tenantLength:][:entry.userLength]
}

func (s *keyShard) listKeys() []Key {
	if s == nil {
		return nil
	}
	keys := make([]Key, len(s.entries))
	for i := range s.entries {
		entry := &s.entries[i]
		keys[i].ID = entry.id
		keys[i].Tenant, keys[i].User = s.getOwner(entry)
		if entry.expiresAt != 0 {
			keys[i].Expires = time.UnixMicro(entry.expiresAt).UTC()
		}
	}
	return keys
}

// keyEdit replaces the entry with that ID, or deletes it if key is nil.
type keyEdit struct {
	id  KeyID
	key *Key
}

// applyEdits returns a copy of s with edits, of which the last for an ID wins.
func (s *keyShard) applyEdits(edits []keyEdit) *keyShard {
	slices.SortStableFunc(edits, func(a, b keyEdit) int { return a.id.compare(b.id) })
	remaining := s.entries
	entries := make([]keyEntry, 0, len(remaining)+len(edits))
	var text strings.Builder
	text.Grow(len(s.text))
	addEntry := func(id KeyID, expiresAt int64, tenant, user string) {
		entries = append(entries, keyEntry{id, expiresAt, uint32(text.Len()), uint16(len(tenant)), uint16(len(user))})
		text.WriteString(tenant)
		text.WriteString(user)
	}
	keepFirstRemaining := func() {
		tenant, user := s.getOwner(&remaining[0])
		addEntry(remaining[0].id, remaining[0].expiresAt, tenant, user)
		remaining = remaining[1:]
	}
	for i, edit := range edits {
		for len(remaining) > 0 && remaining[0].id.compare(edit.id) < 0 {
			keepFirstRemaining()
		}
		if len(remaining) > 0 && remaining[0].id == edit.id {
			remaining = remaining[1:]
		}
		isSuperseded := i+1 < len(edits) && edits[i+1].id == edit.id
		if edit.key == nil || isSuperseded {
			continue
		}
		var expiresAt int64
		if !edit.key.Expires.IsZero() {
			expiresAt = edit.key.Expires.UnixMicro()
		}
		addEntry(edit.id, expiresAt, edit.key.Tenant, edit.key.User)
	}
	for len(remaining) > 0 {
		keepFirstRemaining()
	}
	return &keyShard{entries: entries, text: strings.Clone(text.String())} // the clone drops spare capacity
}

func (d *Directory) writeKeysLocked(keys []Key, deletedIDs []KeyID) {
	editsByShard := map[uint64][]keyEdit{}
	addEdit := func(id KeyID, key *Key) {
		editsByShard[id.getShardIndex()] = append(editsByShard[id.getShardIndex()], keyEdit{id, key})
	}
	for i := range keys {
		addEdit(keys[i].ID, &keys[i])
	}
	for _, id := range deletedIDs {
		addEdit(id, nil)
	}
	for index, edits := range editsByShard {
		previous := cmp.Or(d.keys[index].Load(), &keyShard{})
		next := previous.applyEdits(edits)
		d.keys[index].Store(next)
		d.keyCount.Add(int64(len(next.entries) - len(previous.entries)))
	}
}
