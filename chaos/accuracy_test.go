//go:build chaos

package chaos

import (
	"fmt"
	"math"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/testcluster"
	"github.com/weir-limiter/weir/internal/testenv"
)

// A sustained load runs for sustainedWindows windows of 1 s against sustainedLimit per window.
const sustainedLimit, sustainedWindows = 500, 10

// formatSustainedRules returns a rule for each algorithm, which is also its id and the tier that it matches.
func formatSustainedRules(algorithms []string) (rulesYAML string) {
	for _, algorithm := range algorithms {
		burst := ""
		if algorithm == "gcra" {
			// At the default burst of 1, the batching of the load generator alone would cause refusals.
			burst = fmt.Sprint(", burst: ", sustainedLimit/5)
		}
		rulesYAML += fmt.Sprintf("\n  - {id: %s, algorithm: %[1]s, match: {tier: %[1]s}, scope: tenant, limit: %d, window: 1s%s}",
			algorithm, sustainedLimit, burst)
	}
	return rulesYAML
}

// runSustainedLoad offers each algorithm one key at loadFactor times the limit and one at 90% of it, all
// concurrently, and reports the total error and the false refusals. The floods are named after their algorithm.
func (s *system) runSustainedLoad(t *testing.T, algorithms []string, loadFactor int, route router) results {
	var flows []flow
	for _, algorithm := range algorithms {
		flows = append(flows,
			flow{algorithm, loadFactor * sustainedLimit, useTenant(newUniqueName("flood"), algorithm), route},
			flow{"under-limit " + algorithm, sustainedLimit * 9 / 10, useTenant(newUniqueName("under-limit"), algorithm), route})
	}
	all := s.runAlignedLoad(sustainedWindows*time.Second, flows...).selectSeconds(0, sustainedWindows)
	for _, algorithm := range algorithms {
		flood := all.selectFlow(algorithm)
		expected := flood.countReferenceAdmitted()
		totalError := computeErrorPercent(flood.countAdmitted(), expected)
		report(t, totalError >= -0.5 && totalError <= 2, "%-14s %+.2f%% of the exact %d (-0.5 to +2); %d of %d degraded",
			algorithm, totalError, expected, flood.countDegraded(), len(flood))
		underLimit := all.selectFlow("under-limit " + algorithm)
		report(t, underLimit.countRefused() == 0 && len(underLimit) > 0,
			"%-14s at 90%% of the limit, %d of %d refused (the exact limiter: %d); %d degraded", algorithm,
			underLimit.countRefused(), len(underLimit), len(underLimit)-underLimit.countReferenceAdmitted(), underLimit.countDegraded())
	}
	return all
}

// findWorstWindowError returns the error of largest magnitude, in percent, in a window after the first two.
func findWorstWindowError(flood results) (worst float64) {
	for second := 2; second < sustainedWindows; second++ {
		window := flood.selectWindow(second)
		windowError := computeErrorPercent(window.countAdmitted(), window.countReferenceAdmitted())
		if math.IsNaN(windowError) || math.Abs(windowError) > math.Abs(worst) {
			worst = windowError
		}
	}
	return worst
}

func TestAccuracy_SustainedLoad(t *testing.T) {
	algorithms := []string{"token_bucket", "fixed_window", "sliding_window"}
	s := startSystem(t, testenv.StartRedis(t).URL, formatSustainedRules(algorithms))
	for _, traffic := range []struct {
		name  string
		route router
	}{{"even", routeEvenly}, {"skewed", routeSkewed}, {"hopping", routeHopping}} {
		for _, loadFactor := range []int{3, 20} {
			t.Run(fmt.Sprintf("%s-%dx", traffic.name, loadFactor), func(t *testing.T) {
				all := s.runSustainedLoad(t, algorithms, loadFactor, traffic.route)
				for _, algorithm := range algorithms {
					worst := findWorstWindowError(all.selectFlow(algorithm))
					report(t, math.Abs(worst) <= 5, "%-14s worst window %+.1f%% (within 5)", algorithm, worst)
				}
			})
		}
	}
}

func TestExactness_ConcurrentChecks(t *testing.T) {
	s := startSystem(t, testenv.StartRedis(t).URL, `
  - {id: small, match: {tier: small}, scope: tenant, limit: 5, window: 1m}
  - {id: strict, match: {tier: strict}, scope: tenant, limit: 100, window: 1d, consistency: strict}
  - {id: slots, match: {tier: slots}, scope: tenant, limit: 10, window: 1m, algorithm: concurrency}`)
	const burstCount = 20
	for _, c := range []struct {
		tier              string
		limit, checkCount int
	}{{"small", 5, 60}, {"strict", 100, 200}, {"slots", 10, 200}} {
		t.Run(c.tier, func(t *testing.T) {
			var admitted []int
			degraded := 0
			for range burstCount {
				burst := testcluster.SendBurst(t, s.Workers, c.checkCount, useUniqueTenants(c.tier)(0))
				admitted = append(admitted, burst.Admitted)
				degraded += burst.Degraded
			}
			lowest, highest := slices.Min(admitted), slices.Max(admitted)
			report(t, lowest == c.limit && highest == c.limit, "%d bursts of %d checks on a limit of %d admitted %d to %d; %d degraded",
				burstCount, c.checkCount, c.limit, lowest, highest, degraded)
		})
	}
}

func TestNewKey_LimitedWithinOneSecond(t *testing.T) {
	s := startSystem(t, testenv.StartRedis(t).URL, `
  - {id: quota, scope: tenant, limit: 1000, window: 1h}`)
	all := s.runLoad(3*time.Second, flow{"flood", 10_000, useTenant("new", ""), routeEvenly})
	first := all.selectSeconds(0, 1)
	admittedLater := all.selectSeconds(1, 3).countAdmitted()
	report(t, first.countAdmitted() >= 1000 && first.countAdmitted() <= 1050 && admittedLater <= 1,
		"on 1,000 an hour, a new key got %d of %d in its first second (at most 5%% over), and %d in the next two; %d degraded",
		first.countAdmitted(), len(first), admittedLater, all.countDegraded())
}

func TestRollingReplacement_KeepsQuotas(t *testing.T) {
	const quota = 6000
	s := startSystem(t, testenv.StartRedis(t).URL, fmt.Sprintf(`
  - {id: quota, scope: tenant, limit: %d, window: 365d}`, quota))
	exhausted, steady := useTenant("exhausted", ""), useTenant("steady", "")
	s.runLoad(2*time.Second, flow{"exhausted", quota, exhausted, routeEvenly})
	l := s.startLoad(flow{"exhausted", 300, exhausted, routeEvenly}, flow{"steady", 300, steady, routeEvenly})
	for i, worker := range s.Workers {
		time.Sleep(time.Second)
		includeWorker := l.excludeWorker(i)
		worker.Signal(syscall.SIGTERM)
		testenv.RequireNoError(t, worker.Wait())
		worker.Args[slices.Index(worker.Args, "--data")+1] = t.TempDir()
		worker.Start()
		includeWorker()
	}
	time.Sleep(time.Second)
	during := l.stop()
	during.reportLatency(t, maxCheckLatency)
	excess := during.selectFlow("exhausted").countAdmitted()
	report(t, excess == 0, "an exhausted key got %d more while every worker was replaced", excess)
	after := s.runLoad(3*time.Second, flow{"steady", quota / 2, steady, routeEvenly})
	spent := during.selectFlow("steady").countAdmitted() + after.countAdmitted()
	report(t, spent >= quota && computeErrorPercent(spent, quota) <= 2,
		"a key that spent throughout got %d of its %d (at most 2%% over)", spent, quota)
}
