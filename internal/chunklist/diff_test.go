package chunklist

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// expectOrigins requires lists without duplicates.
func expectOrigins(t *rapid.T, before, after List[int]) {
	indexes := map[int]int{}
	for i, item := range before.All() {
		indexes[item] = i
	}
	expected := slices.Repeat([]int32{NoOrigin}, after.Len())
	var expectedNew []int
	for i, item := range after.All() {
		if origin, existed := indexes[item]; existed {
			expected[i] = int32(origin)
		} else {
			expectedNew = append(expectedNew, i)
		}
	}
	runs := Diff(before, after)
	if actual := runs.ListOrigins(); !slices.Equal(actual, expected) {
		t.Fatalf("origins = %v, expected %v", actual, expected)
	}
	if actual := slices.Collect(runs.NewIndexes()); !slices.Equal(actual, expectedNew) {
		t.Fatalf("NewIndexes = %v, expected %v", actual, expectedNew)
	}
}

func TestDiff_FindsEachKeptItem(t *testing.T) {
	lists := rapid.Map(rapid.SliceOfDistinct(rapid.IntRange(0, 5), rapid.ID), New[int])
	rapid.Check(t, func(t *rapid.T) { expectOrigins(t, lists.Draw(t, "before"), lists.Draw(t, "after")) })
}

func TestDiff_FindsItemsAroundSharedChunks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		before := New(newSequence(4 * maxChunkLength))
		edited, _ := drawSplice(t, before, 0)
		var rotated Builder[int]
		split := rapid.IntRange(0, edited.Len()).Draw(t, "split")
		rotated.AppendRange(edited, split, edited.Len())
		rotated.AppendRange(edited, 0, split)
		expectOrigins(t, before, rotated.Build())
	})
}

func TestDiff_UsesNoOriginTwice(t *testing.T) {
	for _, before := range []List[int]{New([]int{1, 2}), New(newSequence(maxChunkLength))} {
		var doubled Builder[int]
		doubled.AppendRange(before, 0, before.Len())
		doubled.AppendRange(before, 0, before.Len())
		expected := Runs{{0, before.Len()}, {NoOrigin, before.Len()}}
		if actual := Diff(before, doubled.Build()); !slices.Equal(actual, expected) {
			t.Errorf("Diff = %v, expected %v", actual, expected)
		}
	}
}
