package workers

import (
	"slices"
	"testing"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/server/model"
)

func TestConcurrencyTable_CountsOneLimitPerRegion(t *testing.T) {
	table := concurrencyTable{}
	table.add("eu", []protocol.ConcurrencyReading{{Rule: "backend", Limit: 30, InFlight: 10, Succeeded: 3, LatencySeconds: 3}})
	table.add("eu", []protocol.ConcurrencyReading{{Rule: "backend", Limit: 30, InFlight: 15, Succeeded: 1, LatencySeconds: 5}})
	table.add("us", []protocol.ConcurrencyReading{{Rule: "backend", Limit: 12, InFlight: 2, Waiting: 4, Dequeued: 2, WaitSeconds: 1}})
	expected := []model.RuleConcurrency{{Rule: "backend", Limit: 42, InFlight: 27, LatencySeconds: 2, Waiting: 4, QueueWaitSeconds: 0.5}}
	if actual := table.sumRegions(); !slices.Equal(actual, expected) {
		t.Errorf("sumRegions() = %+v, expected %+v", actual, expected)
	}
}
