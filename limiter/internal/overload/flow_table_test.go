package overload

import (
	"testing"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
)

func TestFlowTable_PruneKeepsHeaviest(t *testing.T) {
	c := New(newLimit(algorithm.Bucket), 0)
	for tenant := range uint64(maxFlows) {
		c.addDemand(normal, tenant+1, 1, float64(tenant+1))
	}
	if f := c.flows.findOrInsert(computeFlowID(newRequest(normal, maxFlows+1)), 1, 0); f != nil {
		t.Errorf("findOrInsert on a full table = %+v, expected nil", f)
	}
	c.flows.prune()
	for tenant, expected := range map[uint64]bool{1: false, maxFlows / 2: false, maxFlows/2 + 1: true, maxFlows: true} {
		f := c.flows.find(newRequest(normal, tenant))
		if isTracked := f != nil && f.smoothed == float64(tenant); isTracked != expected {
			t.Errorf("tenant %d: isTracked = %t, expected %t", tenant, isTracked, expected)
		}
	}
}
