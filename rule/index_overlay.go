package rule

import (
	"cmp"
	"slices"
)

// indexOverlay is a small edit of a large index.
type indexOverlay struct {
	added *Index
	// insertionPositions has, for each entry of added, the position in the large index that it precedes.
	insertionPositions []int32
	removedPositions   []int32
}

// WithOverlay returns the index of an edited list, and shares all the memory of x. The list lacks the entries at
// removedPositions, and has entry i of added before the entry at insertionPositions[i]. Both are in ascending order.
//
// Its lookups give their results in the order of that list, but the entries of x keep their positions, and those of
// added are numbered after them. x and added must have no overlay, and the result cannot be derived from.
func (x *Index) WithOverlay(added *Index, insertionPositions, removedPositions []int32) *Index {
	edited := *x
	edited.overlay = &indexOverlay{added, insertionPositions, removedPositions}
	edited.hasEndpoint = x.hasEndpoint || added.hasEndpoint
	edited.hasUpperCase = x.hasUpperCase || added.hasUpperCase
	return &edited
}

// getMatcher takes a position that a lookup returned.
func (x *Index) getMatcher(position int32) Matcher {
	if baseCount := int32(x.matchers.count()); position >= baseCount {
		return x.overlay.added.matchers.get(position - baseCount)
	}
	return x.matchers.get(position)
}

// applyOverlay corrects found[start:], the result of a lookup that ignored the overlay.
func (x *Index) applyOverlay(found []int32, start int, s *Subject) []int32 {
	overlay := x.overlay
	keptEnd := start
	for _, position := range found[start:] {
		if _, isRemoved := slices.BinarySearch(overlay.removedPositions, position); !isRemoved {
			found[keptEnd] = position
			keptEnd++
		}
	}
	found = overlay.added.AppendMatches(found[:keptEnd], s)
	for i := keptEnd; i < len(found); i++ {
		found[i] += int32(x.matchers.count())
	}
	if start < keptEnd && keptEnd < len(found) {
		slices.SortStableFunc(found[start:], func(a, b int32) int { return cmp.Compare(x.computeRank(a), x.computeRank(b)) })
	}
	return found
}

// computeRank orders positions as the edited list does. Entries that were inserted at one position have equal ranks.
func (x *Index) computeRank(position int32) int32 {
	if baseCount := int32(x.matchers.count()); position >= baseCount {
		return 2 * x.overlay.insertionPositions[position-baseCount]
	}
	return 2*position + 1
}
