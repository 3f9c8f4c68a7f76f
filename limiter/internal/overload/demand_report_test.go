package overload

import (
	"math"
	"testing"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

func TestApplyFleetDemand_SubtractsOwnReport(t *testing.T) {
	c := New(newLimit(algorithm.Bucket), 0)
	c.Record(&Request{Rank: normal, Cost: 40}, false, 0)
	c.AppendDemandReport(nil, minTime, 0)
	for _, expected := range []float64{30, 45} { // converges on the 60 of the other workers
		c.ApplyFleetDemand([]storeproto.DemandEntry{{ID: 2 * normal, Demand: 100}}, 0)
		expectNear(t, "remote demand", c.classes[2*normal].remote, expected)
	}
}

func TestAppendDemandReport_AfterOutage(t *testing.T) {
	const elapsed = 300 * algorithm.Millisecond // one decay constant
	for outageEndedAt, expected := range map[algorithm.Micros]float64{minTime: 100, elapsed: 100 * (1 - 1/math.E)} {
		limit := newLimit(algorithm.Bucket)
		c := New(limit, 0)
		c.Record(&Request{Rank: normal, Cost: 100}, false, 0)
		c.Update(limit, 0, elapsed, elapsed)
		entries, _ := c.AppendDemandReport(nil, outageEndedAt, elapsed)
		if len(entries) != 1 {
			t.Fatalf("entries = %+v, expected one", entries)
		}
		expectNear(t, "reported demand", entries[0].Demand, expected)
	}
}

func TestIsReportDue_ByFleetSize(t *testing.T) {
	c := New(newLimit(algorithm.Bucket), 0)
	for workerCount, gap := range map[float64]algorithm.Micros{3: 25 * algorithm.Millisecond, 1000: algorithm.Second} {
		actual := [2]bool{c.IsReportDue(workerCount, gap-1), c.IsReportDue(workerCount, gap)}
		if expected := [2]bool{false, true}; actual != expected {
			t.Errorf("%v workers: IsReportDue just before and at %s = %v, expected %v", workerCount, gap.Duration(), actual, expected)
		}
	}
}
