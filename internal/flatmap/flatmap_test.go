package flatmap

import (
	"maps"
	"testing"

	"pgregory.net/rapid"
)

func TestMap_MatchesBuiltinMap(t *testing.T) {
	// The keys collide in their low bits, and the negative ones wrap around the end of the table.
	keys := rapid.Custom(func(t *rapid.T) uint64 {
		return uint64(rapid.Int64Range(-5, 5).Draw(t, "low bits")) + rapid.Uint64Range(1, 40).Draw(t, "high bits")<<32
	})
	rapid.Check(t, func(t *rapid.T) {
		var m Map[int]
		expected := map[uint64]int{}
		for step, key := range rapid.SliceOfN(keys, 50, 400).Draw(t, "keys") {
			m.Prefetch(key)
			_, isPresent := expected[key]
			isFound := m.Find(key) != nil
			value, existed := m.FindOrInsert(key)
			if isFound != isPresent || existed != isPresent || *value != expected[key] {
				t.Fatalf("key %#x: found, existed, value = %t, %t, %d, expected %t, %[5]t, %d", key, isFound, existed, *value, isPresent, expected[key])
			}
			*value += step
			expected[key] += step
			if step%70 == 69 {
				m.DeleteFunc(func(_ uint64, value *int) bool { return *value%2 == 0 })
				maps.DeleteFunc(expected, func(_ uint64, value int) bool { return value%2 == 0 })
			}
			if step == 200 {
				m.Clear()
				clear(expected)
			}
		}
		actual := map[uint64]int{}
		for key, value := range m.All() {
			actual[key] = *value
		}
		if !maps.Equal(actual, expected) || m.Len() != len(expected) {
			t.Fatalf("contents = %v with Len %d, expected %v", actual, m.Len(), expected)
		}
	})
}

func TestMap_ZeroKey(t *testing.T) {
	var m Map[int]
	value, _ := m.FindOrInsert(0)
	*value = 7
	if actual := m.Find(0); actual == nil || *actual != 7 || m.Len() != 1 {
		t.Errorf("Find(0) = %v and Len = %d, expected a pointer to 7, and 1", actual, m.Len())
	}
}
