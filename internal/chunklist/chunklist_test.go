package chunklist

import (
	"encoding/json/v2"
	"slices"
	"testing"
)

// newSequence returns the numbers from 0 up to length.
func newSequence(length int) []int {
	items := make([]int, length)
	for i := range items {
		items[i] = i
	}
	return items
}

func TestList_EqualsSlice(t *testing.T) {
	for _, expected := range [][]int{nil, {}, {7}, newSequence(maxChunkLength), newSequence(2*maxChunkLength + 1)} {
		list := New(expected)
		if actual := list.ToSlice(); !slices.Equal(actual, expected) || (actual == nil) != (expected == nil) || list.Len() != len(expected) {
			t.Errorf("ToSlice = %#v and Len = %d, expected %#v", actual, list.Len(), expected)
		}
		for i, item := range list.All() {
			found := list.Search(func(other int) bool { return other >= item })
			if item != expected[i] || list.Get(i) != item || found != i {
				t.Fatalf("at %d: All = %d, Get = %d, Search = %d, expected item %d", i, item, list.Get(i), found, expected[i])
			}
		}
		text, err := json.Marshal(list)
		var decoded List[int]
		if err == nil {
			err = json.Unmarshal(text, &decoded)
		}
		if err != nil || !slices.Equal(decoded.ToSlice(), expected) {
			t.Errorf("%s decodes to %v with error %v, expected %v", text, decoded.ToSlice(), err, expected)
		}
	}
}

func TestUnmarshalJSON_RejectsOtherValues(t *testing.T) {
	for _, text := range []string{`1`, `{}`, `[1,"a"]`, `[1`, `[1,`} {
		if err := json.Unmarshal([]byte(text), new(List[int])); err == nil {
			t.Errorf("%s was decoded, expected an error", text)
		}
	}
}

func TestSummarize_ComputesOncePerChunk(t *testing.T) {
	callCount := 0
	findMax := func(items []int) *int {
		callCount++
		return new(slices.Max(items))
	}
	list := New(newSequence(maxChunkLength + 1))
	var actual []int
	for range 2 {
		for _, chunk := range list.Chunks() {
			actual = append(actual, *chunk.Summarize(findMax))
		}
	}
	if expected := slices.Repeat([]int{maxChunkLength - 1, maxChunkLength}, 2); !slices.Equal(actual, expected) || callCount != 2 {
		t.Errorf("summaries = %v after %d calls, expected %v after 2", actual, callCount, expected)
	}
}
