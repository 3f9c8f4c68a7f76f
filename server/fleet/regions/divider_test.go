package regions

import (
	"encoding/json"
	"math"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/fleet/eventlog"
	"github.com/weir-limiter/weir/server/fleet/ruleset"
	"github.com/weir-limiter/weir/store"
	"github.com/weir-limiter/weir/store/storetest"
)

const testCounter = 7

var (
	rateRule  = rule.Rule{ID: "plan", Scope: rule.ScopeTenant, Limit: 1000, Window: "1s"}
	quotaRule = rule.Rule{ID: "plan", Scope: rule.ScopeTenant, Limit: 1000, Window: "1h", Algorithm: rule.FixedWindow}
)

// simulation is a divider on virtual time, which starts a minute into an hour of tomorrow.
type simulation struct {
	t                *testing.T
	divider          *Divider
	now              time.Time
	connectedRegions []string
}

func newSimulation(t *testing.T, r rule.Rule) *simulation {
	rules := &ruleset.Publisher{}
	rules.Publish(rule.Set{Revision: 1, Rules: []rule.Rule{r}})
	s := &simulation{
		t: t, divider: NewDivider(rules, time.Now()), connectedRegions: []string{"eu", "us"},
		now: time.Now().Add(24 * time.Hour).Truncate(time.Hour).Add(time.Minute),
	}
	s.advance(time.Second)
	return s
}

func (s *simulation) report(region string, counter limiter.BusyCounter) []eventlog.Demand {
	counter.Counter = testCounter
	counter.Rule = "plan"
	demands := s.divider.BuildDemands(region, []limiter.BusyCounter{counter}, s.now)
	s.divider.AddDemands(demands)
	return demands
}

func (s *simulation) advance(duration time.Duration) {
	s.now = s.now.Add(duration)
	s.divider.Divide(s.now, func() []string { return s.connectedRegions })
}

func (s *simulation) expectFraction(region string, expected float64) {
	s.t.Helper()
	var message protocol.ServerMessage
	testenv.RequireNoError(s.t, json.Unmarshal(*s.divider.GetMessage(region), &message))
	actual, isDivided := message.RegionShares[testCounter]
	if !isDivided {
		actual = 1
	}
	if math.Abs(actual-expected) > 0.002 {
		s.t.Errorf("fraction of %s = %.3f, expected %.3f", region, actual, expected)
	}
}

func newQuotaCounter(demand, used float64) limiter.BusyCounter {
	return limiter.BusyCounter{Demand: demand, Used: used, Limit: 1000, Resets: true}
}

func TestDivider_DividesRateByDemand(t *testing.T) {
	for name, c := range map[string]struct{ euDemand, usDemand, expectedEU, expectedUS float64 }{
		"OneRegion":    {3000, 0, 1, 1},
		"OverLimit":    {2700, 300, 0.9, 0.1},
		"MinimumShare": {90_000, 1, 0.99, 0.01},
		"UnderLimit":   {500, 100, 0.9, 0.5},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSimulation(t, rateRule)
			s.report("eu", limiter.BusyCounter{Demand: c.euDemand, Rate: 1000})
			s.report("eu", limiter.BusyCounter{Demand: c.euDemand * 0.9, Rate: 1000}) // a second worker's older estimate
			s.report("us", limiter.BusyCounter{Demand: c.usDemand, Rate: 1000})
			s.advance(time.Second)
			s.expectFraction("eu", c.expectedEU)
			s.expectFraction("us", c.expectedUS)
		})
	}
}

func TestDivider_IdleRegionExpiresBeforeDisconnectedOne(t *testing.T) {
	for ttlSeconds, connectedRegions := range map[int][]string{demandTTLSeconds: {"eu", "us"}, partitionGraceSeconds: {"eu"}} {
		s := newSimulation(t, rateRule)
		s.report("us", limiter.BusyCounter{Demand: 2700, Rate: 1000})
		s.connectedRegions = connectedRegions
		for range ttlSeconds {
			s.report("eu", limiter.BusyCounter{Demand: 300, Rate: 1000})
			s.advance(time.Second)
			s.expectFraction("eu", 0.1)
		}
		s.advance(time.Second)
		s.expectFraction("eu", 1)
	}
}

func TestDivider_SlowRateStaysDividedBetweenReports(t *testing.T) {
	s := newSimulation(t, rateRule)
	s.report("eu", limiter.BusyCounter{Demand: 0.75, Rate: 0.28, Limit: 1000})
	s.report("us", limiter.BusyCounter{Demand: 0.25, Rate: 0.28, Limit: 1000})
	s.advance(time.Minute)
	s.expectFraction("us", 0.25)
	s.advance(time.Minute)
	s.expectFraction("us", 1)
}

func TestDivider_MovedTrafficGetsOnlyRemainingQuota(t *testing.T) {
	s := newSimulation(t, quotaRule)
	s.report("eu", newQuotaCounter(50, 700))
	s.advance(time.Second)
	s.expectFraction("eu", 1)
	s.advance(30 * time.Minute)
	s.expectFraction("us", 0.3)

	s.report("eu", newQuotaCounter(900, 700))
	s.report("us", newQuotaCounter(900, 100))
	s.advance(time.Second)
	s.expectFraction("eu", 0.8)
	s.expectFraction("us", 0.2)

	s.advance(30 * time.Minute)
	s.expectFraction("eu", 1)
	s.expectFraction("us", 1)
}

func TestDivider_LoadsStoredWindows(t *testing.T) {
	db := storetest.Open(t, storetest.NewSQLitePath(t))
	demands := newSimulation(t, quotaRule).report("eu", newQuotaCounter(0, 700))
	_, err := db.RollUpFleetLog(t.Context(), "", 0, func([]store.LogEntry) (rollup store.Rollup) {
		AggregateWindows([]*eventlog.Activity{{Demand: demands}}, &rollup)
		return rollup
	})
	testenv.RequireNoError(t, err)
	restarted := newSimulation(t, quotaRule)
	testenv.RequireNoError(t, restarted.divider.LoadWindows(t.Context(), db))
	restarted.advance(time.Second)
	restarted.expectFraction("us", 0.3)
}
