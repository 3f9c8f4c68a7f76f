// Package overrides orders and merges a rule's overrides, of which the first that matches applies. Its functions
// are pure, and do not modify their arguments.
//
// A block is an unexpired override with limit 0. An override is pinned if it was added individually rather than in
// its rule's list. The invariants are:
//
//   - A pinned block precedes every override that is not a block, and no list replaces or removes it, except the
//     empty list.
//   - Any other pinned override is inserted after the last block, and survives a list that omits its match.
//   - The entries of a list keep their order, so a list may put exceptions before a wildcard block.
package overrides

import (
	"slices"
	"time"

	"github.com/weir-limiter/weir/internal/chunklist"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/store"
)

func isBlockEntry(entry store.OverrideEntry, now time.Time) bool {
	return entry.UnpackWithoutMatch().IsBlock(now)
}

func isPinnedBlock(entry store.OverrideEntry, now time.Time) bool {
	return entry.Pinned && isBlockEntry(entry, now)
}

// Placement is an entry to write, and the index in the stored list of the override that it precedes.
type Placement struct {
	Entry store.OverrideEntry
	Index int
}

// Put places a pinned override in stored. replacedIndex is that of the override with the same match, or -1.
func Put(stored rule.OverrideList, entry store.OverrideEntry, replacedIndex int, now time.Time) Placement {
	entry.Pinned = true
	if isBlockEntry(entry, now) {
		return Placement{entry, rule.FindFirstNonBlock(stored, replacedIndex, now)}
	}
	return Placement{entry, rule.FindLastBlock(stored, replacedIndex, now) + 1}
}

// Update places the new version of the override at index. It keeps that index unless it becomes or ceases to be a
// block.
func Update(stored rule.OverrideList, updated store.OverrideEntry, index int, now time.Time) Placement {
	if stored.Get(index).UnpackWithoutMatch().IsBlock(now) != isBlockEntry(updated, now) {
		return Put(stored, updated, index, now)
	}
	return Placement{updated, index}
}

// insert adds the pinned blocks of added after the leading blocks of ordered, and the rest after its last block.
func insert(ordered, added []store.OverrideEntry, now time.Time) []store.OverrideEntry {
	if len(added) == 0 {
		return ordered
	}
	var blocks, others []store.OverrideEntry
	for _, override := range added {
		if isPinnedBlock(override, now) {
			blocks = append(blocks, override)
		} else {
			others = append(others, override)
		}
	}
	list := chunklist.New(store.ExtractOverrides(ordered))
	leadingBlockCount := rule.FindFirstNonBlock(list, -1, now)
	afterLastBlock := rule.FindLastBlock(list, -1, now) + 1
	return slices.Concat(ordered[:leadingBlockCount], blocks, ordered[leadingBlockCount:afterLastBlock], others, ordered[afterLastBlock:])
}

// MergeList returns the overrides of a rule that is written with list. retainedBlocks are the pinned blocks that
// took precedence over a different entry of list with the same match.
func MergeList(stored []store.OverrideEntry, list []rule.PackedOverride, now time.Time) (merged, retainedBlocks []store.OverrideEntry) {
	if len(list) == 0 {
		return nil, nil
	}
	// Only pinned overrides affect the result, and there are usually few.
	pinnedByMatch := map[string]store.OverrideEntry{}
	for _, entry := range stored {
		if entry.Pinned {
			pinnedByMatch[entry.GetMatchKey()] = entry
		}
	}
	listed := make([]store.OverrideEntry, 0, len(list))
	isListed := map[string]bool{}
	for _, override := range list {
		existing, isPinned := pinnedByMatch[override.GetMatchKey()]
		isUnchanged := existing.PackedOverride == override
		if isPinnedBlock(existing, now) {
			if !isUnchanged {
				retainedBlocks = append(retainedBlocks, existing)
			}
			continue
		}
		listed = append(listed, store.OverrideEntry{PackedOverride: override, Pinned: isUnchanged})
		if isPinned {
			isListed[override.GetMatchKey()] = true
		}
	}
	var surviving []store.OverrideEntry
	replaced := make([]store.OverrideEntry, 0, len(stored))
	for _, entry := range stored {
		if entry.Pinned && !isListed[entry.GetMatchKey()] {
			surviving = append(surviving, entry)
		} else {
			replaced = append(replaced, entry)
		}
	}
	// An unchanged list must change nothing, although insert's result depends on which blocks have expired.
	if areEqual(replaced, listed) {
		return stored, retainedBlocks
	}
	return insert(listed, surviving, now), retainedBlocks
}

// MergeDraft is a three-way merge: it applies the difference between base and draft to current, the overrides that
// the original rule has now. If both sides changed one override, the draft's is used, unless current has a pinned
// block.
func MergeDraft(base []rule.PackedOverride, draft, current []store.OverrideEntry, now time.Time) []store.OverrideEntry {
	if slices.Equal(base, store.ExtractOverrides(draft)) {
		return current
	}
	isInBase := make(map[rule.PackedOverride]bool, len(base))
	for _, override := range base {
		isInBase[override] = true
	}
	currentByMatch := make(map[string]store.OverrideEntry, len(current))
	for _, entry := range current {
		currentByMatch[entry.GetMatchKey()] = entry
	}
	isUnchanged := func(entry store.OverrideEntry) bool { return isInBase[entry.PackedOverride] }

	var ordered, added []store.OverrideEntry
	isMerged := make(map[string]bool, len(draft))
	for _, override := range draft {
		existing, exists := currentByMatch[override.GetMatchKey()]
		switch {
		case isPinnedBlock(existing, now):
			continue
		case isUnchanged(override) && !exists: // deleted from the original during the trial
			continue
		case isUnchanged(override):
			override = existing
		}
		ordered = append(ordered, override)
		isMerged[override.GetMatchKey()] = true
	}
	for _, override := range current {
		if !isMerged[override.GetMatchKey()] && (isPinnedBlock(override, now) || !isUnchanged(override)) {
			added = append(added, override)
		}
	}
	return insert(ordered, added, now)
}

// areEqual ignores whether entries are pinned.
func areEqual(a, b []store.OverrideEntry) bool {
	return slices.EqualFunc(a, b, func(a, b store.OverrideEntry) bool { return a.PackedOverride == b.PackedOverride })
}
