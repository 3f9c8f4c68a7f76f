package web

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/demand"
	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

// buildHistoryDay returns a day in which one tenant is refused every minute, and two others each minute. Each of the
// last 48 hours, and one hour of each earlier day, has a window with a full sample of subjects.
func buildHistoryDay(start int64, measured *rule.Rule) store.Rollup {
	key := store.DemandKey{Rule: measured.ID, Shape: demand.FormatShape(measured)}
	rollup := store.Rollup{Demand: map[store.DemandKey][]store.TimedDelta{}}
	for minute := start; minute < start+86400; minute += 60 {
		for _, tenant := range []string{"acme", fmt.Sprint("tenant-", rand.N(5000)), fmt.Sprint("tenant-", rand.N(5000))} {
			example := fmt.Sprintf(`{"request":{"tenant":%q,"endpoint":"/v1/%0250d"}}`, tenant, 0)
			rollup.Refusals = append(rollup.Refusals, protocol.RefusalRow{Minute: minute, Rule: measured.ID, Reason: "limit", Tenant: tenant, Example: example, Count: 5})
		}
		if minute%86400 == 0 || minute%3600 == 0 && minute > time.Now().Unix()-2*86400 {
			delta := demand.Delta{End: minute}
			for counter := range uint64(8000) {
				delta.Entries = append(delta.Entries, demand.Entry{Counter: counter, Cost: 1 + rand.Int64N(500), Requests: 1})
			}
			rollup.Demand[key] = append(rollup.Demand[key], store.TimedDelta{Delta: delta, ReceivedAt: minute})
		}
	}
	return rollup
}

func BenchmarkHistoryPages(b *testing.B) {
	s := newTestServer(b)
	s.putRules(searchRule)
	s.startWorker()
	now := time.Now().UTC().Truncate(time.Hour)
	rollups := []store.Rollup{buildMonthRollup([]rule.Rule{searchRule}, "")}
	for age := 30; age > 0; age-- {
		rollups = append(rollups, buildHistoryDay(now.AddDate(0, 0, -age).Unix(), new(searchRule.WithDefaults())))
	}
	for _, rollup := range rollups {
		_, err := s.Store.RollUpFleetLog(b.Context(), "", 0, func([]store.LogEntry) store.Rollup { return rollup })
		testenv.RequireNoError(b, err)
	}
	admin := s.signInAs(model.RoleAdmin)
	month := "from=" + now.AddDate(0, 0, -29).Format(time.RFC3339)
	for _, page := range [][2]string{
		{"overview", "?" + month}, {"rule", "/rules/search?" + month}, {"decisions", "/decisions?range=month"},
		{"spike", "/decisions?to=" + now.AddDate(0, 0, -9).Format(time.RFC3339)},
		{"tenant", "/subject?tenant=tenant-1&range=month"}, {"always_refused_tenant", "/subject?tenant=acme&range=month"},
		{"demand_day", "/rules/search/demand"}, {"demand_month", "/rules/search/demand?range=month"}, {"editor", "/rules/search/edit"},
	} {
		b.Run(page[0], func(b *testing.B) {
			for b.Loop() {
				admin.expect(http.StatusOK, "GET /console"+page[1], "")
			}
		})
	}
}
