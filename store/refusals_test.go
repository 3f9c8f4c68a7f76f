package store_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
	"github.com/weir-limiter/weir/store/storetest"
)

func TestRefusals_FloodIsBoundedAndKeepsRareTenant(t *testing.T) {
	storetest.ForEachEngine(t, func(t *testing.T, open func() *store.Store) {
		db := open()
		const floodCount = 4500
		addRows := func(rows ...protocol.RefusalRow) {
			_, err := db.RollUpFleetLog(t.Context(), "", 0, func([]store.LogEntry) store.Rollup { return store.Rollup{Refusals: rows} })
			testenv.RequireNoError(t, err)
		}
		expectPage := func(query model.RefusalQuery, expected string) {
			t.Helper()
			query.From = time.Unix(0, 0)
			query.To = time.Unix(120, 0)
			rows, err := db.ListRefusals(t.Context(), &query, 2*floodCount)
			testenv.RequireNoError(t, err)
			isComplete, err := db.AreRefusalsComplete(t.Context(), &query)
			testenv.RequireNoError(t, err)
			var total int64
			testenv.RequireNoError(t, db.SumRefusals(t.Context(), &query, 60, func(_, count int64) { total += count }))
			if actual := fmt.Sprint(len(rows), total, isComplete); actual != expected {
				t.Errorf("rows, refusals and completeness of %+v = %s, expected %s", query, actual, expected)
			}
		}
		var flood []protocol.RefusalRow
		for i := range floodCount {
			flood = append(flood, protocol.RefusalRow{Minute: 60, Rule: "abuse", IP: fmt.Sprint("10.0.", i/256, ".", i%256), Counted: protocol.IPAttribute, Count: 2})
		}
		addRows(flood...)
		addRows(flood[0], protocol.RefusalRow{Minute: 60, Rule: "abuse", Tenant: "acme", IP: "192.0.2.1", Counted: protocol.IPAttribute, Count: 1})
		expectPage(model.RefusalQuery{}, "4002 9003 false")
		expectPage(model.RefusalQuery{IP: "10.0.0.0"}, "1 4 false")
		expectPage(model.RefusalQuery{Tenant: "acme", PermittedRules: []string{"abuse", "other"}}, "1 1 true")
		expectPage(model.RefusalQuery{PermittedRules: []string{}}, "0 0 true")

		testenv.RequireNoError(t, db.CompactRefusals(t.Context(), 100))
		expectPage(model.RefusalQuery{}, "64 9003 false")
		expectPage(model.RefusalQuery{Tenant: "acme"}, "1 1 true")
		testenv.RequireNoError(t, db.PruneRefusalsAndDemand(t.Context(), 61))
		expectPage(model.RefusalQuery{}, "0 0 true")
	})
}
