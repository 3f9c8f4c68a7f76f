package alerts

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/fleet/eventlog"
	"github.com/weir-limiter/weir/server/fleet/ruleset"
	"github.com/weir-limiter/weir/server/model"
)

// fakeFleet is one worker whose counters all have the same balance, of a limit of 1000.
type fakeFleet struct {
	Fleet
	remaining int64
	fraction  float64
}

func (f *fakeFleet) ListWorkers() []model.Worker { return []model.Worker{{RunID: "run"}} }

func (f *fakeFleet) GetRegionFraction(string, uint64) float64 { return f.fraction }

func (f *fakeFleet) ReadQuotaBalances(_ context.Context, _ string, queries []protocol.QuotaQuery) []protocol.QuotaBalance {
	return slices.Repeat([]protocol.QuotaBalance{{Known: true, Applies: true, Limit: 1000, Remaining: f.remaining}}, len(queries))
}

// startMonitor gives a monitor one reading at 95%, and returns a function that runs a round and counts firing alerts.
func startMonitor(t *testing.T, algorithm rule.Algorithm, fleet *fakeFleet) func(elapsed time.Duration) int {
	var rules ruleset.Publisher
	rules.Publish(rule.Set{Rules: []rule.Rule{{ID: "plan", Scope: rule.ScopeTenant, Algorithm: algorithm, Limit: 1000, Window: "1h"}}})
	start := time.Now().Truncate(time.Hour)
	monitor := &quotaMonitor{cache: &ReadingCache{}, fleet: fleet}
	monitor.load(nil)
	monitor.cache.Add(&eventlog.Activity{QuotaReadings: []*protocol.Sample{
		{At: start, Rule: "plan", Request: limiter.Request{Tenant: "acme"}, Limit: 1000, Remaining: 50},
	}})
	return func(elapsed time.Duration) int {
		monitor.update(t.Context(), rules.Current(), 90, start.Add(elapsed))
		return len(monitor.firing)
	}
}

func TestQuotaMonitor_VerifiesReadingBeforeFiring(t *testing.T) {
	for name, c := range map[string]struct {
		algorithm rule.Algorithm
		fleet     fakeFleet
		expected  int
	}{
		"Confirmed":            {rule.TokenBucket, fakeFleet{remaining: 50, fraction: 1}, 1},
		"ReadingPredatesReset": {rule.TokenBucket, fakeFleet{remaining: 1000, fraction: 1}, 0},
		"HalfOfRegionFraction": {rule.TokenBucket, fakeFleet{remaining: 50, fraction: 0.1}, 0},
		"RegionFractionUsedUp": {rule.TokenBucket, fakeFleet{remaining: 5, fraction: 0.1}, 1},
		"DividedFixedWindow":   {rule.FixedWindow, fakeFleet{remaining: 50, fraction: 0.1}, 1},
	} {
		if actual := startMonitor(t, c.algorithm, &c.fleet)(0); actual != c.expected {
			t.Errorf("%s: firing alerts = %d, expected %d", name, actual, c.expected)
		}
	}
}

func TestQuotaMonitor_ResolvesAfterRefillBelowHysteresis(t *testing.T) {
	fleet := &fakeFleet{fraction: 1}
	runRound := startMonitor(t, rule.TokenBucket, fleet)
	var actual []int
	for i, remaining := range []int64{50, 140, 160, 160} {
		fleet.remaining = remaining
		actual = append(actual, runRound(time.Duration(i)*recheckInterval))
	}
	if expected := []int{1, 1, 0, 0}; !slices.Equal(actual, expected) {
		t.Errorf("firing alerts at 95%%, 86%%, 84%% and 84%% = %v, expected %v", actual, expected)
	}
}
