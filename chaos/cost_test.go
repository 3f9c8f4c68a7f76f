//go:build chaos

package chaos

import (
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/testenv"
)

func TestCost_RedisWaitsAndOperations(t *testing.T) {
	s := startSystem(t, testenv.StartRedis(t).URL, `
  - {id: minute, match: {tier: minute}, scope: tenant, limit: 1000, window: 1m}
  - {id: second, match: {tier: second}, scope: tenant, limit: 1000, window: 1s}
  - {id: large, match: {tier: large}, scope: tenant, limit: 100000, window: 1s}
  - {id: hour, match: {tier: hour}, scope: tenant, limit: 1000, window: 1h}`)

	for _, f := range []flow{
		{"waits-of-new-keys", 2000, useUniqueTenants("minute"), routeEvenly},
		{"waits-at-90-percent-of-1000-a-minute", 100 * 15, rotateTenants(100, "minute"), routeEvenly},
		{"waits-at-90-percent-of-1000-a-second", 4 * 900, rotateTenants(4, "second"), routeEvenly},
	} {
		t.Run(f.name, func(t *testing.T) {
			waitsBefore := s.SumWorkerMetric("weir_store_waits_total")
			all := s.runLoad(6*time.Second, f)
			waitPercent := toPercent(s.SumWorkerMetric("weir_store_waits_total")-waitsBefore, len(all))
			report(t, waitPercent < 1 && all.countRefused() == 0, "%.3f%% of %d checks waited for Redis (under 1); %d refused, %d degraded",
				waitPercent, len(all), all.countRefused(), all.countDegraded())
		})
	}

	exhausted := flow{"operations-for-an-exhausted-key", 20_000, useTenant("exhausted", "hour"), routeEvenly}
	s.runLoad(time.Second, exhausted)
	for _, c := range []struct {
		flow
		duration  time.Duration
		maxPer100 float64
	}{
		{exhausted, 4 * time.Second, 0.2},
		{flow{"operations-for-a-hot-key", 20_000, useTenant("hot", "large"), routeEvenly}, 4 * time.Second, 1},
		{flow{"operations-for-100000-quiet-keys", 15_000, rotateTenants(100_000, "minute"), routeEvenly}, 20 * time.Second, 10},
	} {
		t.Run(c.name, func(t *testing.T) {
			countersBefore := s.SumWorkerMetric("weir_store_keys_total")
			roundTripsBefore := s.SumWorkerMetric("weir_store_calls_total")
			checkCount := len(s.runLoad(c.duration, c.flow))
			counters := s.SumWorkerMetric("weir_store_keys_total") - countersBefore
			roundTrips := s.SumWorkerMetric("weir_store_calls_total") - roundTripsBefore
			// An operation is one counter read and written, or a round trip without counters.
			per100 := toPercent(max(counters, roundTrips), checkCount)
			report(t, per100 < c.maxPer100, "%.3f Redis operations per 100 checks (under %g): %d counters in %d round trips for %d checks",
				per100, c.maxPer100, counters, roundTrips, checkCount)
		})
	}
}
