package redisstore

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
)

// outageRules has a quota for each failure mode, which the tier selects. None is ever exhausted.
const outageRules = fivePerDayRule + `
  - {id: open, match: {tier: open}, scope: tenant, algorithm: fixed_window, limit: 100000000, window: 365d, on_failure: open}
  - {id: local, match: {tier: local}, scope: tenant, algorithm: fixed_window, limit: 100000000, window: 365d, on_failure: local}
  - {id: strict, match: {tier: strict}, scope: tenant, algorithm: fixed_window, limit: 100000000, window: 365d, consistency: strict, on_failure: open}
  - {id: closed, match: {tier: closed}, scope: tenant, algorithm: fixed_window, limit: 100000000, window: 365d, consistency: strict, on_failure: closed}`

// load checks every quota of several tenants in a loop, and expects no refusal but that of a closed rule in an outage.
type load struct {
	*fleet
	// reader makes no checks, so it reads only the state in Redis.
	reader   *limiter.Limiter
	requests []limiter.Request
	admitted []atomic.Int64
	rounds   atomic.Int64
	stop     func()
}

func startLoad(t *testing.T, url string) *load {
	l := &load{fleet: newFleet(t, url, 3, shortTimeout, outageRules)}
	l.reader = l.newWorker()
	testenv.WaitUntil(t, "the reader counts the whole fleet", func() bool { return l.reader.Status().Workers == 4 })
	for tenant := range 8 {
		for _, tier := range []string{"open", "local", "strict", "closed"} {
			l.requests = append(l.requests, limiter.Request{Tenant: fmt.Sprint("tenant", tenant), Tier: tier})
		}
	}
	l.admitted = make([]atomic.Int64, len(l.requests))
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	for _, worker := range l.workers {
		running.Go(func() {
			for ticks := time.Tick(20 * time.Millisecond); ctx.Err() == nil; <-ticks {
				l.runRound(worker)
			}
		})
	}
	l.stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(l.stop)
	l.waitForRounds()
	return l
}

func (l *load) runRound(worker *limiter.Limiter) []limiter.Decision {
	decisions := make([]limiter.Decision, len(l.requests))
	if err := worker.CheckEach(context.Background(), l.requests, decisions); err != nil {
		l.t.Error(err)
	}
	for i, d := range decisions {
		if d.Allowed {
			l.admitted[i].Add(1)
		} else if d.Rule != "closed" || d.Reason != limiter.StoreUnavailable || !d.Degraded {
			l.t.Errorf("decision = %+v, expected an admission", d)
		}
	}
	l.rounds.Add(1)
	return decisions
}

func (l *load) waitForRounds() {
	l.t.Helper()
	from := l.rounds.Load()
	testenv.WaitUntil(l.t, "the load has run 30 more rounds", func() bool { return l.rounds.Load() >= from+30 })
}

// expectFailureModes expects every rule to apply its failure mode without waiting for Redis.
func (l *load) expectFailureModes() {
	l.t.Helper()
	l.waitUntilDegraded()
	waits := l.workers[0].Status().Waits
	for i, d := range l.runRound(l.workers[0]) {
		if !d.Degraded || d.Allowed == (d.Rule == "closed") {
			l.t.Errorf("decision for %+v = %+v, expected that of the failure mode", l.requests[i], d)
		}
	}
	l.waitForRounds()
	if actual := l.workers[0].Status().Waits; actual != waits {
		l.t.Errorf("Waits = %d while the breaker is open, expected %d", actual, waits)
	}
}

// expectRecovery waits for Redis to be used again, and compares its usage with what was admitted. It is
// never higher, and lower only if Redis may have lost data.
func (l *load) expectRecovery(isDataKept bool) {
	l.t.Helper()
	l.waitUntilLimitIsShared()
	before := make([]int64, len(l.requests))
	for i := range before {
		before[i] = l.admitted[i].Load()
	}
	l.waitForRounds()
	l.stop()
	for _, worker := range l.workers {
		testenv.WaitUntil(l.t, "the breaker closes", func() bool { return !worker.Status().Degraded })
		testenv.RequireNoError(l.t, worker.Close(l.t.Context()))
	}
	for i, request := range l.requests {
		maxUsage := l.admitted[i].Load()
		minUsage := maxUsage - before[i] - int64(len(l.workers)) // a round may have been under way
		if isDataKept {
			minUsage = maxUsage
		}
		if actual := readUsage(l.t, l.reader, request); actual < minUsage || actual > maxUsage {
			l.t.Errorf("Redis holds %d for %s under rule %s, expected %d to %d", actual, request.Tenant, request.Tier, minUsage, maxUsage)
		}
	}
}

func TestOutage_RedisFrozen(t *testing.T) {
	t.Parallel()
	redis := testenv.StartRedis(t)
	l := startLoad(t, redis.URL)
	redis.Freeze()
	l.expectFailureModes()
	redis.Thaw()
	l.expectRecovery(true)
}

func TestOutage_RedisKilled(t *testing.T) {
	t.Parallel()
	redis := testenv.StartRedis(t)
	l := startLoad(t, redis.URL)
	redis.Kill()
	l.expectFailureModes()
	redis.Restart()
	l.expectRecovery(false)
}

func TestOutage_RedisOutOfMemory(t *testing.T) {
	t.Parallel()
	redis := testenv.StartRedis(t)
	l := startLoad(t, redis.URL)
	redis.Do("CONFIG", "SET", "maxmemory", "1")
	l.expectFailureModes()
	redis.Do("CONFIG", "SET", "maxmemory", "0")
	l.expectRecovery(true)
}

func TestOutage_RepliesLost(t *testing.T) {
	t.Parallel()
	proxy := testenv.StartFaultProxy(t, testenv.StartRedis(t).Addr)
	l := startLoad(t, "redis://"+proxy.Addr)
	// The client's retry covers one lost reply, and the engine's retry covers more.
	for _, lost := range []int{1, 1, 2, 3, 8} {
		proxy.DropReplies(lost)
		testenv.WaitUntil(t, "the replies are lost", func() bool { return !proxy.IsDroppingReplies() })
		l.waitForRounds()
	}
	l.expectRecovery(true)
}

func TestOutage_PrimaryDemoted(t *testing.T) {
	t.Parallel()
	old, promoted := testenv.StartRedis(t), testenv.StartRedis(t)
	promoted.ReplicateFrom(old)
	endpoint := testenv.StartFaultProxy(t, old.Addr)
	l := startLoad(t, "redis://"+endpoint.Addr)
	old.Do("FAILOVER")
	l.waitForEachStatus("the old primary refuses", func(s limiter.Status) bool { return strings.Contains(s.Cause, "READONLY") })
	l.expectFailureModes()
	endpoint.Redirect(promoted.Addr)
	l.expectRecovery(true)
}

func TestOutage_SentinelFailover(t *testing.T) {
	t.Parallel()
	redis := testenv.StartRedisSentinel(t)
	l := startLoad(t, redis.URL)
	redis.Primary.Kill()
	redis.Replica.WaitForPromotion()
	l.expectRecovery(false)
}

// A sentinel often shares its machine with the primary, and stops responding with it.
func TestOutage_PrimaryAndSentinelFrozen(t *testing.T) {
	t.Parallel()
	redis := testenv.StartRedisSentinel(t)
	l := startLoad(t, "redis+sentinel://"+redis.Sentinels[0].Addr+"?master_name=weir")
	redis.Sentinels[0].Freeze()
	redis.Primary.Freeze()
	redis.Replica.WaitForPromotion()
	l.expectRecovery(false)
}

func TestOutage_ClusterFailover(t *testing.T) {
	for name, fault := range map[string]func(*testenv.RedisServer){"killed": (*testenv.RedisServer).Kill, "frozen": (*testenv.RedisServer).Freeze} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			redis := testenv.StartRedisCluster(t)
			l := startLoad(t, redis.URL)
			fault(redis.Primaries[0])
			redis.Replica.WaitForPromotion()
			l.expectRecovery(false)
		})
	}
}

func TestOutage_WorkerStartsWhileRedisIsFrozen(t *testing.T) {
	t.Parallel()
	redis := testenv.StartRedis(t)
	f := newFleet(t, redis.URL, 2, shortTimeout, fivePerDayRule)
	redis.Freeze()
	f.workers = append([]*limiter.Limiter{f.newWorker()}, f.workers...)
	f.waitUntilDegraded()
	for i := range 100 {
		if d := f.check(0, limiter.Request{User: "early"}); d.Allowed != (i < 5) || !d.Degraded {
			t.Fatalf("check %d: decision = %+v, expected a degraded one with Allowed = %t", i+1, d, i < 5)
		}
	}
	if waits := f.workers[0].Status().Waits; waits > 0 {
		t.Errorf("Waits = %d while the breaker is open, expected 0", waits)
	}
	redis.Thaw()
	f.waitUntilLimitIsShared()
}
