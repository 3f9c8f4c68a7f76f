package store

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"math"
	"slices"

	"github.com/weir-limiter/weir/internal/chunklist"
	"github.com/weir-limiter/weir/rule"
)

// Snapshot is the rule set at one revision. It is immutable: later snapshots share its unchanged slices and maps.
type Snapshot struct {
	Revision int64
	// Rules is sorted by id. Their overrides are packed.
	Rules []rule.Rule

	nonce       string
	metadata    []ruleMetadata // parallel to Rules
	generations map[string]int64
	// storedBytes is the total size of the JSON of the rules and overrides.
	storedBytes int
}

type ruleMetadata struct {
	version   int64
	overrides chunklist.List[overrideMetadata] // parallel to Rule.GetOverrideList
	// keys is sorted by compareOverrideKeys.
	keys chunklist.List[overrideKey]
}

// overrideDigest is an [OverrideID] in binary.
type overrideDigest [12]byte

// getPrefix is short to save memory: a million overrides have about a hundred pairs with one prefix.
func (d overrideDigest) getPrefix() uint32 { return binary.BigEndian.Uint32(d[:]) }

type overrideMetadata struct {
	// position is the sort key among the rule's overrides. The column is named place.
	position     int64
	version      int64
	digestPrefix uint32
	pinned       bool
}

// overrideKey is an entry of the index from an override's id to its position.
type overrideKey struct {
	digestPrefix uint32
	position     int64
}

func (o overrideMetadata) getKey() overrideKey { return overrideKey{o.digestPrefix, o.position} }

func compareOverrideKeys(a, b overrideKey) int {
	return cmp.Or(cmp.Compare(a.digestPrefix, b.digestPrefix), cmp.Compare(a.position, b.position))
}

// OverrideEntry is an entry of a rule's list of overrides.
type OverrideEntry struct {
	rule.PackedOverride
	// Pinned marks an override that was added individually rather than as part of its rule's list.
	Pinned bool
}

// Override is a rule's override with its stored metadata.
type Override struct {
	rule.Override
	// ID is the [OverrideID] of the match.
	ID string
	// Pinned is that of [OverrideEntry].
	Pinned bool
	// Version is the revision that wrote the override, and Index its index in the rule's list. Writes ignore both.
	Version int64
	Index   int
}

// NewOverride returns a normalized override with its ID.
func NewOverride(override rule.Override, pinned bool) Override {
	return Override{Override: override, ID: OverrideID(override.Match), Pinned: pinned}
}

// ToEntry returns o as an entry of a list.
func (o Override) ToEntry() OverrideEntry { return OverrideEntry{o.Pack(), o.Pinned} }

// OverrideID identifies an override within its rule. It depends only on the match, and is part of the API.
func OverrideID(match rule.Match) string {
	digest := digestMatch(match)
	return hex.EncodeToString(digest[:])
}

func digestMatch(match rule.Match) overrideDigest {
	sum := sha256.Sum256([]byte(match.String()))
	return overrideDigest(sum[:])
}

// Rule returns the rule with the given id, and whether it exists.
func (s *Snapshot) Rule(id string) (rule.Rule, bool) {
	r, _, found := s.lookUpRule(id)
	return r, found
}

// Version returns the last revision that changed a rule or its overrides, or 0 if the rule does not exist.
func (s *Snapshot) Version(id string) int64 {
	_, metadata, _ := s.lookUpRule(id)
	return metadata.version
}

// Generation returns the revision that created a rule and its counters, or 0 if the rule does not exist.
func (s *Snapshot) Generation(id string) int64 { return s.generations[id] }

// Override returns the override with the given [OverrideID], and whether it exists.
func (s *Snapshot) Override(ruleID, overrideID string) (Override, bool) {
	r, metadata, _ := s.lookUpRule(ruleID)
	index := metadata.findOverride(&r, overrideID)
	if index < 0 {
		return Override{}, false
	}
	stored := metadata.overrides.Get(index)
	return Override{Override: r.GetOverride(index), ID: overrideID, Pinned: stored.pinned, Version: stored.version, Index: index}, true
}

// Overrides returns a copy of a rule's overrides, in evaluation order.
func (s *Snapshot) Overrides(ruleID string) []OverrideEntry {
	r, metadata, _ := s.lookUpRule(ruleID)
	entries := make([]OverrideEntry, metadata.overrides.Len())
	for i, override := range r.GetOverrideList().All() {
		entries[i].PackedOverride = override
	}
	for i, stored := range metadata.overrides.All() {
		entries[i].Pinned = stored.pinned
	}
	return entries
}

// ExtractOverrides returns the overrides of entries. The result is not nil.
func ExtractOverrides(entries []OverrideEntry) []rule.PackedOverride {
	return mapSlice(entries, func(entry OverrideEntry) rule.PackedOverride { return entry.PackedOverride })
}

// ToRuleSet returns the snapshot in the form that is pushed to workers.
func (s *Snapshot) ToRuleSet(secret *rule.Secret) rule.Set {
	return rule.Set{Revision: s.Revision, Secret: *secret, Rules: s.Rules, Generations: s.generations}
}

func (s *Snapshot) findRule(id string) (index int, found bool) {
	return slices.BinarySearchFunc(s.Rules, id, func(r rule.Rule, id string) int { return cmp.Compare(r.ID, id) })
}

func (s *Snapshot) lookUpRule(id string) (rule.Rule, ruleMetadata, bool) {
	if index, found := s.findRule(id); found {
		return s.Rules[index], s.metadata[index], true
	}
	return rule.Rule{}, ruleMetadata{}, false
}

// findOverride returns the index of an override of r, whose metadata m is, or -1.
func (m ruleMetadata) findOverride(r *rule.Rule, overrideID string) int {
	decoded, _ := hex.DecodeString(overrideID)
	if len(decoded) != len(overrideDigest{}) || hex.EncodeToString(decoded) != overrideID {
		return -1
	}
	digest := overrideDigest(decoded)
	first := m.findKey(overrideKey{digest.getPrefix(), math.MinInt64})
	for i := first; i < m.keys.Len() && m.keys.Get(i).digestPrefix == digest.getPrefix(); i++ {
		if index := m.findPosition(m.keys.Get(i).position); digestMatch(r.GetOverride(index).Match) == digest {
			return index
		}
	}
	return -1
}

// findKey returns the index at which m.keys has key, or would have it.
func (m ruleMetadata) findKey(key overrideKey) int {
	return m.keys.Search(func(other overrideKey) bool { return compareOverrideKeys(other, key) >= 0 })
}
