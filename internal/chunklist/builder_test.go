package chunklist

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// drawSplice removes and inserts a few items, and returns the result as a list and as a slice. The inserted items are
// negative, and distinct for each step.
func drawSplice(t *rapid.T, list List[int], step int) (edited List[int], expected []int) {
	removed := rapid.SliceOfNDistinct(rapid.IntRange(0, list.Len()-1), 0, 4, rapid.ID).Draw(t, "removed")
	insertions := rapid.SliceOfN(rapid.IntRange(0, list.Len()), 0, 4).Draw(t, "insertions")
	slices.Sort(removed)
	slices.Sort(insertions)
	getAdded := func(i int) int { return -10*step - i - 1 }
	for index := range list.Len() + 1 {
		for i, insertionIndex := range insertions {
			if insertionIndex == index {
				expected = append(expected, getAdded(i))
			}
		}
		if index < list.Len() && !slices.Contains(removed, index) {
			expected = append(expected, list.Get(index))
		}
	}
	return list.Splice(removed, insertions, getAdded), expected
}

func TestSplice_EqualsSliceEdit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		list := New(newSequence(rapid.IntRange(30, 3*maxChunkLength).Draw(t, "length")))
		for step := range 4 {
			original := slices.Clone(list.ToSlice())
			edited, expected := drawSplice(t, list, step)
			if !slices.Equal(edited.ToSlice(), expected) || !edited.Equal(New(expected)) {
				t.Fatalf("Splice = %v, expected %v", edited.ToSlice(), expected)
			}
			if !slices.Equal(list.ToSlice(), original) {
				t.Fatalf("the original list = %v, expected %v", list.ToSlice(), original)
			}
			if actual, expected := edited.Equal(list), slices.Equal(expected, original); actual != expected {
				t.Fatalf("Equal = %t, expected %t", actual, expected)
			}
			list = edited
		}
	})
}

func TestSplice_KeepsChunksHalfFullAndShared(t *testing.T) {
	list := New(newSequence(4 * maxChunkLength))
	for step := 0; list.Len() > 100; step++ {
		before := list
		list = list.Splice([]int{step * 31 % list.Len()}, nil, nil)
		newChunks := slices.DeleteFunc(slices.Clone(list.chunks), func(c *Chunk[int]) bool { return slices.Contains(before.chunks, c) })
		if maxCount := 2*list.Len()/maxChunkLength + 1; len(list.chunks) > maxCount || len(newChunks) > 1 {
			t.Fatalf("step %d: %d chunks, %d of them new, expected at most %d and 1", step, len(list.chunks), len(newChunks), maxCount)
		}
	}
}
