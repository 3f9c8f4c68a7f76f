package store_test

import (
	"fmt"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/store"
	"github.com/weir-limiter/weir/store/storetest"
)

var alice = store.Actor{Name: "alice", Address: "192.0.2.1"}

func openSQLite(t testing.TB) *store.Store { return storetest.Open(t, storetest.NewSQLitePath(t)) }

func newRule(id string, limit int64) rule.Rule {
	return rule.Rule{ID: id, Scope: rule.ScopeTenant, Limit: limit, Window: "1m"}
}

func newOverride(tenantNumber int, limit int64) store.OverrideEntry {
	return store.NewOverride(rule.Override{Match: rule.Match{"tenant": {fmt.Sprint("t", tenantNumber)}}, Limit: limit}, false).ToEntry()
}

func newOverrides(count int) []store.OverrideEntry {
	overrides := make([]store.OverrideEntry, count)
	for i := range overrides {
		overrides[i] = newOverride(i, 5)
	}
	return overrides
}

func newCache(t testing.TB, database *store.Store) *store.RuleCache {
	t.Helper()
	cache, err := database.NewRuleCache(t.Context(), func(*store.Snapshot) {})
	testenv.RequireNoError(t, err)
	return cache
}

func commitEdit(t testing.TB, cache *store.RuleCache, plan func(*store.Edit)) *store.Snapshot {
	t.Helper()
	snapshot, err := cache.CommitEdit(t.Context(), alice, func(edit *store.Edit) error {
		plan(edit)
		return nil
	})
	testenv.RequireNoError(t, err)
	return snapshot
}

// putRule keeps the stored overrides if none are given.
func putRule(t testing.TB, cache *store.RuleCache, r rule.Rule, overrides ...store.OverrideEntry) *store.Snapshot {
	t.Helper()
	return commitEdit(t, cache, func(edit *store.Edit) {
		if overrides == nil {
			edit.PutRule(r)
		} else {
			edit.PutRuleWithOverrides(r, overrides)
		}
	})
}
