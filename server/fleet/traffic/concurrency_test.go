package traffic

import (
	"testing"
	"time"

	"github.com/weir-limiter/weir/server/model"
)

func TestConcurrencyHistory_KeepsLatestSeconds(t *testing.T) {
	var history ConcurrencyHistory
	for second := range int64(concurrencySeconds + 10) {
		history.Add(time.Unix(second, 0), []model.RuleConcurrency{{Rule: "api", Limit: -1}, {Rule: "backend", Limit: second}})
	}
	series := history.GetSeries("backend")
	first, last := series.Points[0].Limit, series.Points[len(series.Points)-1].Limit
	if series.Start.Unix() != 10 || first != 10 || last != concurrencySeconds+9 {
		t.Errorf("start = %d and limits = %d to %d, expected 10, and 10 to %d", series.Start.Unix(), first, last, concurrencySeconds+9)
	}
}
