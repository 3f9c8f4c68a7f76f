package overload

import (
	"math"
	"testing"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
)

const (
	critical = iota
	high
	normal
	low
)

// newLimit returns 1,000 per second. Its decay is 0.3 s, so a count of 300 equals the limit.
func newLimit(kind algorithm.Kind) *algorithm.Limit {
	return &algorithm.Limit{Kind: kind, Amount: 1000, Capacity: 1000, Window: algorithm.Second}
}

// addDemand adds a decayed count to a rank, and to a tenant unless that is 0.
func (c *Controller) addDemand(rank int, tenant uint64, weight, count float64) {
	c.classes[2*rank].smoothed += count
	if tenant != 0 {
		c.flows.findOrInsert(computeFlowID(newRequest(rank, tenant)), weight, 0).smoothed += count
	}
}

func newRequest(rank int, tenant uint64) *Request {
	return &Request{Rank: rank, Tenant: tenant << 32, Weight: 1, Cost: 1}
}

func expectNear(t *testing.T, name string, actual, expected float64) {
	t.Helper()
	if !(math.Abs(actual-expected) <= 1e-6) {
		t.Errorf("%s = %v, expected %v", name, actual, expected)
	}
}

func TestComputeDecay_ByWindow(t *testing.T) {
	for _, test := range []struct {
		kind             algorithm.Kind
		window, expected algorithm.Micros
	}{
		{algorithm.Bucket, 100 * algorithm.Millisecond, 300 * algorithm.Millisecond},
		{algorithm.Bucket, 60 * algorithm.Second, 18 * algorithm.Second},
		{algorithm.Concurrency, 60 * algorithm.Second, 300 * algorithm.Millisecond},
	} {
		if actual := computeDecay(&algorithm.Limit{Kind: test.kind, Window: test.window}); actual != test.expected {
			t.Errorf("computeDecay(kind %d, window %d) = %d, expected %d", test.kind, test.window, actual, test.expected)
		}
	}
}

func TestUpdate_SteadyRateConverges(t *testing.T) {
	limit := newLimit(algorithm.Bucket)
	c := New(limit, 0)
	request := &Request{Rank: normal, Cost: 100}
	for now := 50 * algorithm.Millisecond; now <= 10*algorithm.Second; now += 50 * algorithm.Millisecond {
		c.Record(request, false, now)
		c.Update(limit, 0, now, now)
	}
	expectNear(t, "LoadFactor", c.LoadFactor(limit), 2)
	expectNear(t, "fleet rate per second", c.EstimateDemand(request).Fleet*1e6, 2000)
	expectNear(t, "higher-priority rate per second", c.EstimateDemand(newRequest(low, 0)).HigherPriority*1e6, 2000)
}

func TestClassify_OverShareAfterBurst(t *testing.T) {
	limit := newLimit(algorithm.Bucket)
	c := New(limit, 0)
	c.fairLevel[normal] = 20
	request := newRequest(normal, 1)
	for i := range 25 {
		c.Classify(request, limit, 0, 0)
		if expected := i >= 20; request.OverShare != expected {
			t.Fatalf("request %d: OverShare = %t, expected %t", i+1, request.OverShare, expected)
		}
		c.Record(request, false, 0)
	}
}
