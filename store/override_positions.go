package store

import (
	"slices"
	"sort"

	"github.com/weir-limiter/weir/internal/chunklist"
	"github.com/weir-limiter/weir/rule"
)

const (
	// positionGap separates the positions of new overrides, so that later ones fit between them without
	// rewriting any row. rule.MaxOverrides (2^20) gaps use 44 of a position's 63 bits.
	positionGap = 1 << 24
	// insertionGap separates a single inserted override from its neighbor. The service inserts repeatedly at
	// one index (after the blocks), where bisection would exhaust positionGap in 24 insertions; this takes 65,536.
	insertionGap = 1 << 8
)

// addedRow is a row that an edit adds to the overrides table.
type addedRow struct {
	OverrideEntry
	position int64
}

// findPosition returns the index at which m.overrides has position, or would have it.
func (m ruleMetadata) findPosition(position int64) int {
	return m.overrides.Search(func(o overrideMetadata) bool { return o.position >= position })
}

// planInsertion plans [Edit.InsertOverride]. It returns false if there is no free position at index.
func (w *ruleWrite) planInsertion(base *Snapshot, ruleID string, entry OverrideEntry, index, replacedIndex int) bool {
	old, metadata, _ := base.lookUpRule(ruleID)
	if replacedIndex >= 0 {
		replaced := metadata.overrides.Get(replacedIndex)
		staysInPlace := index == replacedIndex || index == replacedIndex+1
		if staysInPlace && entry == (OverrideEntry{old.GetOverrideList().Get(replacedIndex), replaced.pinned}) {
			return true
		}
		w.removedPositions = []int64{replaced.position}
		if staysInPlace {
			w.added = []addedRow{{entry, replaced.position}}
			return true
		}
	}
	var rows []addedRow
	if index > 0 {
		rows = append(rows, addedRow{position: metadata.overrides.Get(index - 1).position})
	}
	start := len(rows)
	rows = append(rows, addedRow{OverrideEntry: entry})
	if index < metadata.overrides.Len() {
		rows = append(rows, addedRow{position: metadata.overrides.Get(index).position})
	}
	w.added = rows[start : start+1]
	return assignRunPositions(rows, start, start+1)
}

// planOverrides computes the minimal rows to add and remove that turn a rule's overrides in base into target.
func (w *ruleWrite) planOverrides(base *Snapshot, ruleID string, target []OverrideEntry) {
	old, metadata, _ := base.lookUpRule(ruleID)
	stored := metadata.overrides
	origins := chunklist.Diff(old.GetOverrideList(), chunklist.New(ExtractOverrides(target))).ListOrigins()
	rows := make([]addedRow, len(target))
	for i, origin := range origins {
		rows[i].OverrideEntry = target[i]
		if origin != rule.NoMatch && stored.Get(int(origin)).pinned == target[i].Pinned {
			rows[i].position = stored.Get(int(origin)).position
		} else {
			origins[i] = rule.NoMatch
		}
	}
	keptIndexes := findLongestIncreasingSubsequence(origins)
	if !assignPositions(rows, keptIndexes) {
		keptIndexes = nil
		assignPositions(rows, nil)
	}
	w.added = rows[:0]
	isKept := make([]bool, stored.Len())
	for i, row := range rows {
		if len(keptIndexes) > 0 && keptIndexes[0] == i {
			keptIndexes = keptIndexes[1:]
			isKept[origins[i]] = true
		} else {
			w.added = append(w.added, row)
		}
	}
	for j, override := range stored.All() {
		if !isKept[j] {
			w.removedPositions = append(w.removedPositions, override.position)
		}
	}
}

// findLongestIncreasingSubsequence returns the subsequence's indexes into values. It skips rule.NoMatch.
func findLongestIncreasingSubsequence(values []int32) []int {
	// tails[n] is the index of the smallest last value of any subsequence of length n+1.
	tails := make([]int, 0, len(values))
	predecessors := make([]int, len(values))
	for i, value := range values {
		if value == rule.NoMatch {
			continue
		}
		n := len(tails)
		if n > 0 && values[tails[n-1]] >= value { // most edits keep the order, and need no search
			n = sort.Search(n, func(n int) bool { return values[tails[n]] >= value })
		}
		if n == len(tails) {
			tails = append(tails, i)
		}
		tails[n] = i
		if n > 0 {
			predecessors[i] = tails[n-1]
		}
	}
	for n := len(tails) - 1; n > 0; n-- {
		tails[n-1] = predecessors[tails[n]]
	}
	return tails
}

// assignPositions sets the position of every row except those at keptIndexes. It returns false if a run of new
// rows does not fit between two kept ones.
func assignPositions(rows []addedRow, keptIndexes []int) bool {
	start := 0
	for _, end := range slices.Concat(keptIndexes, []int{len(rows)}) {
		if start < end && !assignRunPositions(rows, start, end) {
			return false
		}
		start = end + 1
	}
	return true
}

// assignRunPositions sets the positions of rows[start:end], between those of rows[start-1] and rows[end].
func assignRunPositions(rows []addedRow, start, end int) bool {
	var position int64
	step := int64(positionGap)
	stepCount := int64(end - start + 1)
	hasPrevious := start > 0
	hasNext := end < len(rows)
	switch {
	case hasPrevious && hasNext:
		position = rows[start-1].position
		step = (rows[end].position - position) / stepCount
	case hasPrevious:
		position = rows[start-1].position
	case hasNext:
		position = rows[end].position - stepCount*step
	}
	if hasPrevious && hasNext && end-start == 1 && step > insertionGap {
		// Leave the free range between the blocks and the other overrides, where the next insertion will be.
		if rows[start].UnpackWithoutMatch().Limit == 0 {
			rows[start].position = position + insertionGap
		} else {
			rows[start].position = rows[end].position - insertionGap
		}
		return true
	}
	for i := start; i < end; i++ {
		position += step
		rows[i].position = position
	}
	return step > 0
}
