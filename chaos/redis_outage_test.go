//go:build chaos

package chaos

import (
	"net/http"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/testcluster"
	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
)

// baselineRules has a rule for each failure mode.
const baselineRules = `
  - {id: open, match: {tier: open}, scope: tenant, limit: 200, window: 1s}
  - {id: local, match: {tier: local}, scope: global, purpose: capacity, limit: 500, window: 1s}
  - {id: closed, match: {tier: closed}, scope: tenant, purpose: abuse, limit: 100, window: 1s}
  - {id: quota, match: {tier: quota}, scope: tenant, limit: 100000000, window: 365d, algorithm: fixed_window, consistency: strict}`

// baselineFlows stay under the limits of baselineRules, except for "flood".
var baselineFlows = []flow{
	{"open", 4 * 150, rotateTenants(4, "open"), routeEvenly},
	{"local", 300, useTenant("acme", "local"), routeEvenly},
	{"closed", 200, rotateTenants(50, "closed"), routeEvenly},
	{"quota", 100, useTenant("acme", "quota"), routeEvenly},
	{"flood", 600, useTenant("flood", "open"), routeEvenly},
}

// outage is a Redis deployment and a fault of it.
type outage struct {
	redisURL string
	// inject returns when Redis is usable again. If the fault makes all of Redis unavailable, inject calls
	// whileUnavailable during that time.
	inject func(whileUnavailable func())
}

func TestRedisOutages_Recover(t *testing.T) {
	kill, freeze := (*testenv.RedisServer).Kill, (*testenv.RedisServer).Freeze
	for _, scenario := range []struct {
		name    string
		prepare func(*testing.T) outage
	}{
		{"frozen", prepareSingleNodeOutage(freeze, (*testenv.RedisServer).Thaw)},
		{"killed", prepareSingleNodeOutage(kill, (*testenv.RedisServer).Restart)},
		{"scripts-flushed", func(t *testing.T) outage {
			redis := testenv.StartRedis(t)
			return outage{redis.URL, func(func()) { redis.Do("SCRIPT", "FLUSH") }}
		}},
		{"sentinel-primary-killed", prepareSentinelFailover(kill)},
		{"sentinel-primary-frozen", prepareSentinelFailover(freeze)},
		{"cluster-primary-killed", prepareClusterFailover(kill)},
		{"cluster-primary-frozen", prepareClusterFailover(freeze)},
	} {
		t.Run(scenario.name, func(t *testing.T) { runOutage(t, scenario.prepare(t)) })
	}
}

func prepareSingleNodeOutage(inject, restore func(*testenv.RedisServer)) func(*testing.T) outage {
	return func(t *testing.T) outage {
		redis := testenv.StartRedis(t)
		return outage{redis.URL, func(whileUnavailable func()) {
			inject(redis)
			whileUnavailable()
			restore(redis)
		}}
	}
}

func prepareSentinelFailover(inject func(*testenv.RedisServer)) func(*testing.T) outage {
	return func(t *testing.T) outage {
		redis := testenv.StartRedisSentinel(t)
		return outage{redis.URL, func(func()) {
			inject(redis.Primary)
			for _, sentinel := range redis.Sentinels {
				sentinel.WaitForReply(strings.Replace(redis.Replica.Addr, ":", "\n", 1), "SENTINEL", "GET-MASTER-ADDR-BY-NAME", "weir")
			}
		}}
	}
}

func prepareClusterFailover(inject func(*testenv.RedisServer)) func(*testing.T) outage {
	return func(t *testing.T) outage {
		redis := testenv.StartRedisCluster(t)
		return outage{redis.URL, func(func()) {
			inject(redis.Primaries[0])
			redis.Replica.WaitForPromotion()
		}}
	}
}

func runOutage(t *testing.T, o outage) {
	s := startSystem(t, o.redisURL, baselineRules)
	l := s.startLoad(baselineFlows...)
	time.Sleep(time.Second)
	o.inject(s.reportOpenBreaker)
	usableAt := l.elapsed()
	time.Sleep(3 * time.Second)
	all := l.stop()

	all.reportLatency(t, maxCheckLatency)
	all.reportFalseRefusals(t)
	lastDegradedAt := all.filter(func(r result) bool { return r.Degraded }).findLastSentAt()
	recoveryTime := max(lastDegradedAt-usableAt, 0)
	report(t, recoveryTime <= 2*time.Second, "shared counting resumed %s after Redis was usable (within 2s)", recoveryTime.Round(time.Millisecond))
	explanation, err := testcluster.CallJSON[struct {
		Rules []struct{ Limit, Remaining int }
	}](s.Servers[0], http.MethodPost, "/explain", limiter.Request{Tenant: "acme", Tier: "quota"})
	testenv.RequireNoError(t, err)
	counted := explanation.Rules[0].Limit - explanation.Rules[0].Remaining
	admitted := all.selectFlow("quota").countAdmitted()
	report(t, counted > 0 && counted <= admitted, "Redis counts %d of a quota's %d admissions (none twice)", counted, admitted)
}

// reportOpenBreaker measures the latency of single strict checks, and a worker's heap, for the duration of a fault.
func (s *system) reportOpenBreaker() {
	testenv.WaitUntil(s.t, "every worker is degraded", func() bool { return s.SumWorkerMetric("weir_degraded") == workerCount })
	worker := s.Workers[0]
	heapBefore := readLiveHeapMB(worker)
	// This process also generates the load. Its garbage collections take milliseconds, and would be timed as the worker's.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	var latencies []time.Duration
	for deadline := time.Now().Add(*faultDuration); time.Now().Before(deadline); time.Sleep(sendInterval) {
		start := time.Now()
		_, err := worker.Call(http.MethodPost, "/check", limiter.Request{Tenant: "timed", Tier: "quota"})
		latencies = append(latencies, time.Since(start))
		testenv.RequireNoError(s.t, err)
	}
	slices.Sort(latencies)
	median := latencies[len(latencies)/2]
	p99 := latencies[len(latencies)*99/100]
	report(s.t, p99 < time.Millisecond, "with the breaker open, %d checks over HTTP took %s at the median and %s at p99 (under 1ms)", len(latencies), median, p99)
	heapAfter := readLiveHeapMB(worker)
	report(s.t, heapAfter < heapBefore+maxHeapGrowthMB, "a worker's live heap went from %.1f to %.1f MB", heapBefore, heapAfter)
}
