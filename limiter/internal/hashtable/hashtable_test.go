package hashtable

import (
	"math/rand/v2"
	"testing"
	"unsafe"

	"pgregory.net/rapid"
)

func TestTable_MatchesMap(t *testing.T) {
	// Keys at both ends of the range collide, and wrap around the end of the table.
	idGenerator := rapid.Custom(func(t *rapid.T) ID {
		return ID{uint64(rapid.Int64Range(-20, 20).Draw(t, "key"))<<rapid.SampledFrom([]int{1, 58}).Draw(t, "shift") | 1, rapid.Uint16Max(1).Draw(t, "tag")}
	})
	rapid.Check(t, func(t *rapid.T) {
		var table Table
		model := map[ID]float64{}
		for step, id := range rapid.SliceOfN(idGenerator, 100, 600).Draw(t, "toggled") {
			if _, present := model[id]; present {
				table.Delete(id)
				table.Shrink()
				delete(model, id)
			} else if table.Find(id) != nil {
				t.Fatalf("Find(%v) = %+v, expected nil", id, table.Find(id))
			} else {
				table.Insert(id).Used = float64(step)
				model[id] = float64(step)
			}
			for id, expected := range model {
				if e := table.Find(id); e == nil || e.Used != expected || e.ID() != id || table.Len() != len(model) {
					t.Fatalf("Find(%v) = %+v and Len = %d, expected Used %v and Len %d", id, e, table.Len(), expected, len(model))
				}
			}
		}
	})
}

func TestEntry_MetadataRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		id := ID{1, rapid.Uint16Max(HashTagCount-1).Draw(t, "hash tag")}
		specIndex := rapid.Uint32Max(MaxSpecs-1).Draw(t, "spec index")
		pending := rapid.Uint16().Draw(t, "pending")
		at := rapid.Int64Range(-1<<52, 1<<52).Draw(t, "at")
		age := rapid.Int64Range(-1<<47, 1<<47-1).Draw(t, "age")
		e := new(Table).Insert(id)
		e.SetMetadata(specIndex, at, pending)
		actual := [4]any{e.ID(), e.SpecIndex(), e.Pending(), e.Age(at + age)}
		if expected := [4]any{id, specIndex, pending, age}; actual != expected {
			t.Fatalf("ID, SpecIndex, Pending and Age = %v, expected %v", actual, expected)
		}
	})
}

func TestTable_MemoryPerKeyAndShrink(t *testing.T) {
	var table Table
	var ids []ID
	for random := rand.New(rand.NewPCG(1, 1)); len(ids) < 50_000; {
		ids = append(ids, ID{Key: random.Uint64() | 1})
		table.Insert(ids[len(ids)-1])
		if bytes := table.SlotCount() * int(unsafe.Sizeof(Entry{})); len(ids) > 100 && bytes > 48*len(ids) {
			t.Fatalf("%d keys take %d bytes, expected at most 48 each", len(ids), bytes)
		}
	}
	for _, id := range ids[100:] {
		table.Delete(id)
	}
	table.Shrink()
	if table.SlotCount() > 200 || table.Find(ids[99]) == nil {
		t.Errorf("SlotCount = %d and Find = %+v, expected at most 200 and an entry", table.SlotCount(), table.Find(ids[99]))
	}
}
