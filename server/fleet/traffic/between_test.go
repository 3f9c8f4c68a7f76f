package traffic

import (
	"fmt"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/server/fleet/eventlog"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
	"github.com/weir-limiter/weir/store/storetest"
)

func TestGetStatsBetween_ResolutionDependsOnAge(t *testing.T) {
	for age, expected := range map[time.Duration]string{model.Day: "3 3 1m0s", 20 * model.Day: "15 30 15m0s"} {
		db := storetest.Open(t, storetest.NewSQLitePath(t))
		start := time.Now().Add(-age).Truncate(time.Hour)
		var activity eventlog.Activity
		for minute := range int64(60) {
			activity.Counts = append(activity.Counts, protocol.Count{At: start.Unix() + 60*minute, Series: protocol.AllDecisions, N: 1})
		}
		_, err := db.RollUpFleetLog(t.Context(), "", 0, func([]store.LogEntry) (rollup store.Rollup) {
			Aggregate([]*eventlog.Activity{&activity}, &rollup)
			return rollup
		})
		testenv.RequireNoError(t, err)
		testenv.RequireNoError(t, db.PruneFleet(t.Context(), ComputeRetention(time.Now())))
		history := NewHistory(db)
		testenv.RequireNoError(t, history.FinishLoading(t.Context()))

		from := start.Add(17*time.Minute + time.Second)
		stats, err := history.GetStatsBetween(t.Context(), from, from.Add(2*time.Minute))
		testenv.RequireNoError(t, err)
		series, err := history.GetSeriesBetween(t.Context(), from, from.Add(2*time.Minute), "")
		testenv.RequireNoError(t, err)
		if actual := fmt.Sprint(stats.Allowed, series.Total.Allowed, series.Step); actual != expected {
			t.Errorf("at an age of %s: stats, series total and step = %s, expected %s", age, actual, expected)
		}
	}
}
