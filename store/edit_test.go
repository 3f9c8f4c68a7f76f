package store_test

import (
	"database/sql"
	"maps"
	"runtime"
	"slices"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/store"
	"github.com/weir-limiter/weir/store/storetest"
)

func countOverrideRows(t *testing.T, database *store.Store) (rowCount int) {
	t.Helper()
	testenv.RequireNoError(t, database.ReadTx(t.Context(), func(tx *sql.Tx) error {
		return tx.QueryRow(`SELECT COUNT(*) FROM overrides`).Scan(&rowCount)
	}))
	return rowCount
}

func TestEdit_NoChangeCreatesNoRevision(t *testing.T) {
	storetest.ForEachEngine(t, func(t *testing.T, open func() *store.Store) {
		cache := newCache(t, open())
		first := putRule(t, cache, newRule("a", 1), newOverride(1, 2))
		putRule(t, cache, newRule("a", 1), newOverride(1, 2))
		putRule(t, cache, newRule("a", 1))
		last := commitEdit(t, cache, func(edit *store.Edit) {
			edit.SetOverrides("a", []store.OverrideEntry{newOverride(1, 2)})
			edit.DeleteRule("b")
		})
		if last != first {
			t.Errorf("revision = %d, expected %d", last.Revision, first.Revision)
		}
	})
}

func TestEdit_WritesOnlyChangedRows(t *testing.T) {
	storetest.ForEachEngine(t, func(t *testing.T, open func() *store.Store) {
		database := open()
		cache := newCache(t, database)
		overrides := newOverrides(5000)
		before := putRule(t, cache, newRule("big", 1), overrides...)
		after := putRule(t, cache, newRule("big", 2))
		if !maps.Equal(maps.Collect(after.Rules[0].GetOverrideList().Chunks()), maps.Collect(before.Rules[0].GetOverrideList().Chunks())) {
			t.Error("the overrides were copied, expected both snapshots to share them")
		}
		initialRowCount := countOverrideRows(t, database)
		overrides = slices.Insert(overrides, 2500, newOverride(-1, 1))
		putRule(t, cache, newRule("big", 2), overrides...)
		last := len(overrides) - 1
		putRule(t, cache, newRule("big", 2), slices.Concat(overrides[last:], overrides[:last])...)
		if added := countOverrideRows(t, database) - initialRowCount; added != 2 {
			t.Errorf("an insertion and a move added %d rows, expected 2", added)
		}
	})
}

// The service inserts every override directly after the blocks.
func TestSetOverrides_InsertionAfterBlocksAddsOneRow(t *testing.T) {
	database := openSQLite(t)
	cache := newCache(t, database)
	overrides := []store.OverrideEntry{newOverride(0, 0), newOverride(1, 5)}
	putRule(t, cache, newRule("a", 1), overrides...)
	for i := range 100 {
		blockCount := 1 + (i+1)/2
		overrides = slices.Insert(overrides, blockCount, newOverride(100+i, int64(i%2)))
		putRule(t, cache, newRule("a", 1), overrides...)
	}
	if rowCount := countOverrideRows(t, database); rowCount != len(overrides) {
		t.Errorf("row count = %d, expected %d", rowCount, len(overrides))
	}
}

func TestSetOverrides_RenumbersWhenGapIsExhausted(t *testing.T) {
	cache := newCache(t, openSQLite(t))
	expected := newOverrides(2)
	for i := range 60 {
		expected = slices.Insert(expected, len(expected)-1, newOverride(100+i, 1))
		actual := putRule(t, cache, newRule("a", 1), expected...).Overrides("a")
		if !slices.Equal(actual, expected) {
			t.Fatalf("after %d insertions: overrides = %v, expected %v", i+1, actual, expected)
		}
	}
}

func TestInsertOverride_RenumbersWhenGapIsExhausted(t *testing.T) {
	database := openSQLite(t)
	cache := newCache(t, database)
	expected := newOverrides(2)
	putRule(t, cache, newRule("a", 1), expected...)
	for i := range 30 {
		index := len(expected) - 1
		entry := newOverride(100+i, 1)
		expected = slices.Insert(expected, index, entry)
		actual := commitEdit(t, cache, func(edit *store.Edit) { edit.InsertOverride("a", entry, index, -1) }).Overrides("a")
		if !slices.Equal(actual, expected) {
			t.Fatalf("after %d insertions: overrides = %v, expected %v", i+1, actual, expected)
		}
	}
	if rowCount := countOverrideRows(t, database); rowCount == len(expected) {
		t.Errorf("row count = %d, expected more, from a renumbering", rowCount)
	}
}

func TestInsertOverride_CopiesNoList(t *testing.T) {
	const overrideCount = 50_000
	const maxBytes = 8 * overrideCount // half of the list of overrides
	cache := newCache(t, openSQLite(t))
	putRule(t, cache, newRule("a", 1), newOverrides(overrideCount)...)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	commitEdit(t, cache, func(edit *store.Edit) { edit.InsertOverride("a", newOverride(-1, 1), 7, -1) })
	runtime.ReadMemStats(&after)
	if actual := after.TotalAlloc - before.TotalAlloc; actual > maxBytes {
		t.Errorf("the insertion allocated %d bytes, expected at most %d", actual, maxBytes)
	}
}

func TestEdit_Generations(t *testing.T) {
	storetest.ForEachEngine(t, func(t *testing.T, open func() *store.Store) {
		database := open()
		cache := newCache(t, database)
		first := commitEdit(t, cache, func(edit *store.Edit) {
			for _, id := range []string{"created-again", "restored", "updated", "recreated"} {
				edit.PutRule(newRule(id, 1))
			}
		})
		commitEdit(t, cache, func(edit *store.Edit) {
			edit.DeleteRule("created-again")
			edit.DeleteRule("restored")
		})
		last := commitEdit(t, cache, func(edit *store.Edit) {
			edit.PutRule(newRule("created-again", 1))
			edit.RestoreRule(first, "restored")
			edit.PutRule(newRule("updated", 2))
			edit.RecreateRule(newRule("recreated", 1), nil)
		})
		actual := last.ToRuleSet(database.Secret()).Generations
		expected := map[string]int64{"created-again": 3, "restored": 1, "updated": 1, "recreated": 3}
		if !maps.Equal(actual, expected) {
			t.Errorf("generations = %v, expected %v", actual, expected)
		}
	})
}
