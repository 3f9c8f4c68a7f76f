package store_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
	"github.com/weir-limiter/weir/store/storetest"
)

func TestListRevisions_FiltersAndDescribesChanges(t *testing.T) {
	storetest.ForEachEngine(t, func(t *testing.T, open func() *store.Store) {
		database := open()
		cache := newCache(t, database)
		commitEdit(t, cache, func(edit *store.Edit) {
			edit.PutRuleWithOverrides(newRule("a", 1), []store.OverrideEntry{newOverride(1, 1)})
			edit.PutRule(newRule("b", 1))
		})
		putRule(t, cache, newRule("a", 2))
		putRule(t, cache, newRule("b", 2))
		putRule(t, cache, newRule("a", 2), newOverride(1, 9))
		commitEdit(t, cache, func(edit *store.Edit) { edit.DeleteRule("a") })

		revisions, err := database.ListRevisions(t.Context(), model.HistoryQuery{Rule: "a", Limit: 3, Changes: 5})
		testenv.RequireNoError(t, err)
		var actual []string
		for _, revision := range revisions {
			actual = append(actual, fmt.Sprint(revision.Revision, " ", revision.Actor, " ", revision.Summary, " ", revision.Changes[0].Fields))
		}
		expected := []string{
			"5 alice deleted a [{scope tenant } {limit 2 } {window 1m } {overrides[tenant=t1] limit 9 }]",
			"4 alice updated a [{overrides[tenant=t1] limit 1 limit 9}]",
			"2 alice updated a [{limit 1 2}]",
		}
		if !slices.Equal(actual, expected) {
			t.Errorf("revisions = %q, expected %q", actual, expected)
		}

		older, err := database.ListRevisions(t.Context(), model.HistoryQuery{Before: 2, To: revisions[0].At, Limit: 9, Changes: 1})
		testenv.RequireNoError(t, err)
		if len(older) != 1 || older[0].RulesChanged != 2 || len(older[0].Changes) != 1 {
			t.Errorf("revisions = %+v, expected one that changed 2 rules and lists 1", older)
		}
	})
}
