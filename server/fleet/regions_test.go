package fleet

import (
	"encoding/json"
	"math"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

// offerLoad sends each worker requests at its rate for duration, and returns how many per second each admitted.
func offerLoad(rates map[*testWorker]float64, duration time.Duration) map[*testWorker]float64 {
	start := time.Now()
	sentCounts := map[*testWorker]int{}
	admittedRates := map[*testWorker]float64{}
	for elapsed := time.Duration(0); elapsed < duration; time.Sleep(2 * time.Millisecond) {
		elapsed = min(time.Since(start), duration)
		for w, rate := range rates {
			dueCount := int(rate*elapsed.Seconds()) - sentCounts[w]
			sentCounts[w] += dueCount
			admittedRates[w] += float64(w.check(dueCount, acme)) / duration.Seconds()
		}
	}
	return admittedRates
}

func (s *testServer) hasFractions(region string) bool {
	var message protocol.ServerMessage
	encoded := s.hub.Load().divider.GetMessage(region)
	return encoded != nil && json.Unmarshal(*encoded, &message) == nil && len(message.RegionShares) > 0
}

// The test waits only for the division to begin. Each phase is then measured once. It is not parallel, because
// it measures rates on the real clock.
func TestRegions_TwoRegionsHoldOneWorldwideLimit(t *testing.T) {
	testenv.SkipIfShort(t)
	s := startServer(t, openSQLite(t), rule.Rule{ID: "plan", Scope: rule.ScopeTenant, Limit: 1000, Window: "1s"})
	euRedis := testenv.StartRedis(t).URL
	eu1 := s.startRedisWorker("eu", euRedis)
	eu2 := s.startRedisWorker("eu", euRedis)
	us := s.startRedisWorker("us", testenv.StartRedis(t).URL)
	rates := map[*testWorker]float64{eu1: 1350, eu2: 1350, us: 300}
	testenv.WaitUntil(t, "both regions have a fraction", func() bool {
		offerLoad(rates, 500*time.Millisecond)
		return s.hasFractions("eu") && s.hasFractions("us")
	})
	// Demand estimates converge, and the burst that us had before the division drains, within this time.
	offerLoad(rates, 3*time.Second)
	expectDivision := func(phase string) {
		admitted := offerLoad(rates, 3*time.Second)
		total := admitted[eu1] + admitted[eu2] + admitted[us]
		if math.Abs(total-1000) > 50 || math.Abs(admitted[us]-100) > 25 {
			t.Errorf("%s: admitted per second = %.0f in all and %.0f in us, expected 1000±50 and 100±25", phase, total, admitted[us])
		}
	}
	expectDivision("with a server")
	s.stop()
	expectDivision("without a server")
}

func TestRegions_QuotaFollowsTrafficToAnotherRegion(t *testing.T) {
	markSlow(t)
	s := startServer(t, openSQLite(t), newMonthlyQuota())
	eu := s.startRedisWorker("eu", testenv.StartRedis(t).URL)
	us := s.startRedisWorker("us", testenv.StartRedis(t).URL)
	testenv.WaitUntil(t, "both regions are seen", s.hub.Load().divider.IsMultiRegion)
	admittedCount := eu.check(700, acme)
	testenv.WaitUntil(t, "us has its fraction", func() bool {
		return must(us.Check(t.Context(), limiter.Request{Tenant: "acme", Peek: true})).Remaining <= 310
	})
	testenv.WaitUntil(t, "the rest of the quota is admitted", func() bool {
		admittedCount += us.check(50, acme)
		return admittedCount >= 990
	})
	admittedCount += int64(3 * offerLoad(map[*testWorker]float64{us: 200}, 3*time.Second)[us])
	if admittedCount > 1050 {
		t.Errorf("admitted = %d of a quota of 1000, expected at most 1050", admittedCount)
	}
}
