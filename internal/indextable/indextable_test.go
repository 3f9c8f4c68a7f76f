package indextable

import (
	"testing"

	"pgregory.net/rapid"
)

func TestTable_EqualsMap(t *testing.T) {
	const keyCount = 20
	rapid.Check(t, func(t *rapid.T) {
		keys := rapid.SliceOf(rapid.IntRange(0, keyCount-1)).Draw(t, "keys")
		table := New(len(keys), func(index int) int { return keys[index] })
		indexes := map[int]int{}
		for index, key := range keys {
			table.Add(index)
			indexes[key] = index
		}
		for key := range keyCount {
			expected, wasAdded := indexes[key]
			if !wasAdded {
				expected = NotFound
			}
			if actual := table.Find(key); actual != expected {
				t.Fatalf("Find(%d) = %d, expected %d", key, actual, expected)
			}
		}
	})
}
