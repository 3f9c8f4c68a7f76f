package store_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/store"
	"github.com/weir-limiter/weir/store/storetest"
)

func expectEqualSnapshots(t *testing.T, label string, actual, expected *store.Snapshot) {
	t.Helper()
	if actual.Revision != expected.Revision || !slices.EqualFunc(actual.Rules, expected.Rules, rule.Rule.Equal) {
		t.Fatalf("%s: revision %d has %+v, expected revision %d with %+v", label, actual.Revision, actual.Rules, expected.Revision, expected.Rules)
	}
	describeMetadata := func(snapshot *store.Snapshot, id string) string {
		var overrides []store.Override
		for _, entry := range snapshot.Overrides(id) {
			override, _ := snapshot.Override(id, store.OverrideID(entry.Unpack().Match))
			overrides = append(overrides, override)
		}
		return fmt.Sprint("version ", snapshot.Version(id), " generation ", snapshot.Generation(id), " overrides ", overrides)
	}
	for _, r := range expected.Rules {
		if describeMetadata(actual, r.ID) != describeMetadata(expected, r.ID) {
			t.Fatalf("%s: %s has %s, expected %s", label, r.ID, describeMetadata(actual, r.ID), describeMetadata(expected, r.ID))
		}
	}
}

// referenceRule is the state of one rule in the reference implementation of edits.
type referenceRule struct {
	limit     int64
	overrides []store.OverrideEntry
}

// applyRandomEdit makes the same random change to reference and to edit.
func applyRandomEdit(random *rand.Rand, reference map[string]referenceRule, edit *store.Edit) {
	id := fmt.Sprint("r", random.IntN(4))
	r, exists := reference[id]
	newRandomOverride := func(tenantNumber int) store.OverrideEntry {
		override := newOverride(tenantNumber, random.Int64N(2))
		override.Pinned = random.IntN(4) == 0
		return override
	}
	override := newRandomOverride(random.IntN(8))
	others := slices.DeleteFunc(slices.Clone(r.overrides), func(o store.OverrideEntry) bool { return o.GetMatchKey() == override.GetMatchKey() })
	switch choice := random.IntN(8); {
	case choice == 0:
		edit.DeleteRule(id)
		delete(reference, id)
		return
	case choice == 1 && exists:
		replacedIndex := -1
		if replaced, exists := edit.Base.Override(id, store.OverrideID(override.Unpack().Match)); exists {
			replacedIndex = replaced.Index
		}
		index := random.IntN(len(r.overrides) + 1)
		edit.InsertOverride(id, override, index, replacedIndex)
		if replacedIndex >= 0 && replacedIndex < index {
			index--
		}
		r.overrides = slices.Insert(others, index, override)
	case choice == 2 && exists:
		r.overrides = slices.Insert(others, random.IntN(len(others)+1), override)
		edit.SetOverrides(id, r.overrides)
	case choice == 3 && exists:
		r.overrides = others
		edit.DeleteOverride(id, store.OverrideID(override.Unpack().Match))
	case choice == 4:
		r.limit = random.Int64N(3)
		edit.PutRule(newRule(id, r.limit))
	default:
		r = referenceRule{limit: random.Int64N(3)}
		for _, tenantNumber := range random.Perm(8)[:random.IntN(9)] {
			r.overrides = append(r.overrides, newRandomOverride(tenantNumber))
		}
		edit.PutRuleWithOverrides(newRule(id, r.limit), r.overrides)
	}
	reference[id] = r
}

func TestRuleCache_RandomEditsMatchReference(t *testing.T) {
	storetest.ForEachEngine(t, func(t *testing.T, open func() *store.Store) {
		database := open()
		writer := newCache(t, database)
		follower := newCache(t, open())
		random := rand.New(rand.NewPCG(1, 2))
		reference := map[string]referenceRule{}
		var snapshots []*store.Snapshot
		for range 250 {
			snapshot := commitEdit(t, writer, func(edit *store.Edit) { applyRandomEdit(random, reference, edit) })
			if len(snapshot.Rules) != len(reference) {
				t.Fatalf("rule count = %d, expected %d", len(snapshot.Rules), len(reference))
			}
			for _, r := range snapshot.Rules {
				expected := reference[r.ID]
				if r.Limit != expected.limit || !slices.Equal(snapshot.Overrides(r.ID), expected.overrides) {
					t.Fatalf("%s has limit %d and %+v, expected %+v", r.ID, r.Limit, snapshot.Overrides(r.ID), expected)
				}
			}
			snapshots = append(snapshots, snapshot)
			if random.IntN(5) == 0 {
				testenv.RequireNoError(t, follower.Refresh(t.Context()))
				expectEqualSnapshots(t, "follower", follower.Current(), snapshot)
			}
		}
		for _, expected := range snapshots {
			loaded, err := database.LoadSnapshot(t.Context(), expected.Revision)
			testenv.RequireNoError(t, err)
			expectEqualSnapshots(t, "LoadSnapshot", loaded, expected)
		}
	})
}

func TestCommitEdit_ConcurrentServersLoseNoWrite(t *testing.T) {
	storetest.ForEachEngine(t, func(t *testing.T, open func() *store.Store) {
		const serverCount, writesPerServer = 4, 20
		increment := func(edit *store.Edit) error {
			counter, _ := edit.Base.Rule("counter")
			edit.PutRule(newRule("counter", counter.Limit+1))
			return nil
		}
		var writers sync.WaitGroup
		for range serverCount {
			cache := newCache(t, open())
			writers.Go(func() {
				for range writesPerServer {
					if _, err := cache.CommitEdit(t.Context(), alice, increment); err != nil {
						t.Error(err)
					}
				}
			})
		}
		writers.Wait()
		latest := newCache(t, open()).Current()
		if expected := int64(serverCount * writesPerServer); latest.Revision != expected || latest.Rules[0].Limit != expected {
			t.Errorf("revision = %d and limit = %d, expected %d for both", latest.Revision, latest.Rules[0].Limit, expected)
		}
	})
}

func TestRefresh_DropsRevisionsLostInRestore(t *testing.T) {
	storetest.ForEachEngine(t, func(t *testing.T, open func() *store.Store) {
		database := open()
		cache := newCache(t, database)
		putRule(t, cache, newRule("lost", 1))
		testenv.RequireNoError(t, database.WriteTx(t.Context(), func(tx *sql.Tx) error {
			_, err := tx.Exec(`DELETE FROM rules; DELETE FROM changes; DELETE FROM revisions; UPDATE state SET revision = 0, stamp = ''`)
			return err
		}))
		expected := putRule(t, newCache(t, open()), newRule("kept", 1))
		testenv.RequireNoError(t, cache.Refresh(t.Context()))
		expectEqualSnapshots(t, "after the restore", cache.Current(), expected)
	})
}

func TestCommitEdit_CanceledWriteIsAtomic(t *testing.T) {
	storetest.ForEachEngine(t, func(t *testing.T, open func() *store.Store) {
		cache := newCache(t, open())
		overrides := newOverrides(50)
		for i := range 150 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i)*50*time.Microsecond)
			_, _ = cache.CommitEdit(ctx, alice, func(edit *store.Edit) error {
				edit.PutRuleWithOverrides(newRule(fmt.Sprint("r", i), 1), overrides)
				return nil
			})
			cancel()
		}
		latest := putRule(t, cache, newRule("last", 1), overrides...)
		expectEqualSnapshots(t, "after a restart", newCache(t, open()).Current(), latest)
		if len(latest.Rules) != int(latest.Revision) {
			t.Errorf("rule count = %d, expected one for each of %d revisions", len(latest.Rules), latest.Revision)
		}
		for _, r := range latest.Rules {
			if r.CountOverrides() != len(overrides) {
				t.Errorf("%s has %d overrides, expected %d", r.ID, r.CountOverrides(), len(overrides))
			}
		}
	})
}

func TestCommitEdit_RejectsConflictWithStoredRules(t *testing.T) {
	cache := newCache(t, openSQLite(t))
	a := newRule("a", 1)
	a.Replaces = []string{"b"}
	putRule(t, cache, a, newOverride(1, rule.MaxLogLimit+1))
	a.Algorithm = rule.SlidingLog
	b := newRule("b", 1)
	b.Replaces = []string{"a"}
	for expectedField, r := range map[string]rule.Rule{"replaces": b, "algorithm": a} {
		_, err := cache.CommitEdit(t.Context(), alice, func(edit *store.Edit) error {
			edit.PutRule(r)
			return nil
		})
		fieldErrors, _ := errors.AsType[rule.FieldErrors](err)
		if len(fieldErrors) != 1 || fieldErrors[0].Field != expectedField {
			t.Errorf("error = %v, expected one for the field %s", err, expectedField)
		}
	}
	if revision := cache.Current().Revision; revision != 1 {
		t.Errorf("revision = %d, expected 1", revision)
	}
}

func TestCommitEdit_RejectsOversizedSet(t *testing.T) {
	database := openSQLite(t)
	writer := newCache(t, database)
	putRule(t, writer, newRule("a", 1), newOverrides(20)...)
	for name, cache := range map[string]*store.RuleCache{"writer": writer, "new server": newCache(t, database)} {
		cache.SetMaxSetBytes(1000)
		for round := range 30 { // replaced and deleted rows must not count
			putRule(t, cache, newRule("a", int64(round+2)), newOverrides(10+round%2*10)...)
		}
		expectedRevision := cache.Current().Revision
		_, err := cache.CommitEdit(t.Context(), alice, func(edit *store.Edit) error {
			edit.PutRuleWithOverrides(newRule("b", 1), newOverrides(10))
			return nil
		})
		revision, _ := database.LatestRevision(t.Context())
		if err == nil || !strings.Contains(err.Error(), "the maximum is 1000") || revision != expectedRevision {
			t.Errorf("%s: error %v at revision %d, expected the size limit at revision %d", name, err, revision, expectedRevision)
		}
	}
}

// planLargeSet writes 10,000 rules and one more, "big", with 100,000 overrides.
func planLargeSet(edit *store.Edit) {
	edit.PutRuleWithOverrides(newRule("big", 1), newOverrides(100_000))
	for i := range 10_000 {
		edit.PutRuleWithOverrides(newRule(fmt.Sprint("r", i), 1), []store.OverrideEntry{newOverride(i, 1)})
	}
}

// BenchmarkEdit measures one small write to the large set.
func BenchmarkEdit(b *testing.B) {
	for engine, createDatabase := range storetest.Engines {
		b.Run(engine, func(b *testing.B) {
			cache := newCache(b, storetest.Open(b, createDatabase(b)))
			commitEdit(b, cache, planLargeSet)
			var iteration int64
			for name, plan := range map[string]func(*store.Edit){
				"rule": func(edit *store.Edit) { edit.PutRule(newRule("r5", iteration)) },
				"override": func(edit *store.Edit) {
					edit.InsertOverride("big", newOverride(-int(iteration), 1), 0, -1)
				},
			} {
				b.Run(name, func(b *testing.B) {
					for b.Loop() {
						iteration++
						commitEdit(b, cache, plan)
					}
				})
			}
		})
	}
}

// BenchmarkBulk measures writing the large set to a database without planner statistics, and deleting it.
func BenchmarkBulk(b *testing.B) {
	for engine, createDatabase := range storetest.Engines {
		b.Run(engine, func(b *testing.B) {
			cache := newCache(b, storetest.Open(b, createDatabase(b)))
			for b.Loop() {
				commitEdit(b, cache, planLargeSet)
				commitEdit(b, cache, func(edit *store.Edit) {
					for _, r := range edit.Base.Rules {
						edit.DeleteRule(r.ID)
					}
				})
			}
		})
	}
}
