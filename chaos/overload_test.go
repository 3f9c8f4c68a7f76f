//go:build chaos

package chaos

import (
	"math"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

const (
	// overloadSeconds includes one second of warm-up, which is not measured.
	overloadSeconds   = 7
	capacityPerSecond = 1000
	measuredCapacity  = capacityPerSecond * (overloadSeconds - 1)
)

// placement returns the router of a flow whose dedicated worker would be workerIndex.
type placement func(workerIndex int) router

// runWithEachPlacement runs scenario with every flow on every worker, then with each flow on a dedicated worker.
func runWithEachPlacement(t *testing.T, rulesYAML string, scenario func(*testing.T, *system, placement)) {
	t.Run("mixed", func(t *testing.T) {
		scenario(t, startSystem(t, testenv.StartRedis(t).URL, rulesYAML), func(int) router { return routeEvenly })
	})
	t.Run("dedicated", func(t *testing.T) { scenario(t, startSystem(t, testenv.StartRedis(t).URL, rulesYAML), routeTo) })
}

func (s *system) runOverload(flows ...flow) results {
	return s.runLoad(overloadSeconds*time.Second, flows...).selectSeconds(1, overloadSeconds)
}

func TestOverload_ShedsByPriority(t *testing.T) {
	runWithEachPlacement(t, `
  - {id: capacity, scope: global, purpose: capacity, limit: 1000, window: 1s}`, func(t *testing.T, s *system, selectRouter placement) {
		newFlow := func(priority rule.Priority, perSecond, workerIndex int) flow {
			newRequest := func(int) limiter.Request { return limiter.Request{Priority: priority} }
			return flow{string(priority), perSecond, newRequest, selectRouter(workerIndex)}
		}
		all := s.runOverload(newFlow(rule.Critical, 100, 0), newFlow(rule.High, 400, 0), newFlow(rule.Normal, 1000, 1), newFlow(rule.Low, 2000, 2))
		recovery := s.runLoad(3*time.Second, newFlow(rule.Critical, 100, 0), newFlow(rule.High, 400, 0), newFlow(rule.Low, 200, 2))

		critical := all.selectFlow("critical")
		report(t, critical.countRefused() == 0, "critical lost %d of %d", critical.countRefused(), len(critical))
		high := all.selectFlow("high")
		highLoss := toPercent(high.countRefused(), len(high))
		report(t, highLoss < 1, "high lost %.2f%% (under 1)", highLoss)
		lowShare := toPercent(all.selectFlow("low").countAdmitted(), measuredCapacity)
		report(t, lowShare < 2, "low got %.2f%% of the limit (under 2)", lowShare)
		totalError := computeErrorPercent(all.countAdmitted(), measuredCapacity)
		report(t, math.Abs(totalError) <= 3, "the total was %+.2f%% off the limit (within 3); %d of %d degraded", totalError, all.countDegraded(), len(all))
		lastRefusalAt := recovery.filter(func(r result) bool { return !r.Allowed }).findLastSentAt()
		report(t, lastRefusalAt < time.Second, "the last refusal came %s after the overload ended (within 1s)", lastRefusalAt.Round(time.Millisecond))
	})
}

func TestOverload_SharesByWeight(t *testing.T) {
	runWithEachPlacement(t, `
  - {id: capacity, scope: global, purpose: capacity, limit: 1000, window: 1s, share: {by: tenant, weights: {a: 3}}}`, func(t *testing.T, s *system, selectRouter placement) {
		newFlow := func(tenant string, perSecond, workerIndex int) flow {
			return flow{tenant, perSecond, useTenant(tenant, ""), selectRouter(workerIndex)}
		}
		all := s.runOverload(newFlow("a", 2000, 0), newFlow("b", 2000, 1), newFlow("c", 2000, 2))
		for _, tenant := range []struct {
			name   string
			weight int
		}{{"a", 3}, {"b", 1}, {"c", 1}} {
			checks := all.selectFlow(tenant.name)
			shareError := computeErrorPercent(checks.countAdmitted(), measuredCapacity*tenant.weight/5)
			report(t, math.Abs(shareError) <= 5, "tenant %s, of weight %d in 5, was %+.2f%% off its share (within 5); %d degraded",
				tenant.name, tenant.weight, shareError, checks.countDegraded())
		}

		time.Sleep(time.Second) // One idle window separates the two overloads.
		quiet := s.runOverload(newFlow("quiet", 300, 0), newFlow("noisy", 20*capacityPerSecond, 1)).selectFlow("quiet")
		loss := toPercent(quiet.countRefused(), len(quiet))
		report(t, loss < 1, "a tenant below its share lost %.2f%% beside one at 20 times the limit (under 1)", loss)
	})
}
