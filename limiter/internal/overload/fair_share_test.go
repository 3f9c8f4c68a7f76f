package overload

import (
	"testing"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
)

func TestComputeFairLevel_MaxMin(t *testing.T) {
	type tenant struct{ weight, demand float64 }
	for _, test := range []struct {
		name                             string
		tenants                          []tenant
		higherDemand, untrackedDemand    float64
		balanceError                     float64
		expectedLevel, expectedSatisfied float64
	}{
		{name: "one tenant", tenants: []tenant{{1, 900}}, expectedLevel: 300},
		{name: "weights 3:1:1", tenants: []tenant{{3, 900}, {1, 900}, {1, 900}}, expectedLevel: 60},
		{name: "a light tenant is satisfied", tenants: []tenant{{1, 900}, {1, 120}}, expectedLevel: 180, expectedSatisfied: 120},
		{name: "filling repeats", tenants: []tenant{{1, 900}, {1, 120}, {1, 30}}, expectedLevel: 150, expectedSatisfied: 150},
		{name: "higher ranks come first", tenants: []tenant{{1, 900}, {1, 900}}, higherDemand: 100, expectedLevel: 100},
		{name: "untracked tenants are satisfied", tenants: []tenant{{1, 900}}, untrackedDemand: 50, expectedLevel: 250, expectedSatisfied: 50},
		{name: "a low balance lowers the level", tenants: []tenant{{1, 900}}, balanceError: -50, expectedLevel: 270},
		{name: "a high balance raises it by at most 15%", tenants: []tenant{{1, 900}}, balanceError: 900, expectedLevel: 345},
		{name: "a starved rank keeps a positive level", tenants: []tenant{{1, 900}}, higherDemand: 600, expectedLevel: 0.75},
	} {
		t.Run(test.name, func(t *testing.T) {
			limit := newLimit(algorithm.Bucket)
			c := New(limit, 0)
			c.addDemand(high, 0, 0, test.higherDemand)
			c.addDemand(normal, 0, 0, test.untrackedDemand)
			for i, tenant := range test.tenants {
				c.addDemand(normal, uint64(i+1), tenant.weight, tenant.demand)
			}
			balance := c.computeTargetBalance(normal, limit, 0) + test.balanceError
			level, satisfied := c.computeFairLevel(normal, limit, balance, 0)
			expectNear(t, "level", level, test.expectedLevel)
			expectNear(t, "satisfied demand", satisfied, test.expectedSatisfied)
		})
	}
}

func TestComputeTokens_ByDemand(t *testing.T) {
	for _, test := range []struct {
		name     string
		flow     flow
		now      algorithm.Micros
		expected float64
	}{
		{"refills at the share", flow{smoothed: 900}, 30 * algorithm.Millisecond, 10},
		{"holds one decay constant of the share", flow{smoothed: 900}, algorithm.Second, 100},
		{"earns share/demand per request across workers", flow{smoothed: 99, remote: 300}, 0, 0.25},
	} {
		c := New(newLimit(algorithm.Bucket), 0)
		c.fairLevel[critical] = 100
		test.flow.weight = 1
		expectNear(t, test.name+": tokens", c.computeTokens(&test.flow, 1, test.now), test.expected)
	}
}
