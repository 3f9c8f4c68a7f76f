package redisstore

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
)

// Each scenario runs on a single node and on a Cluster. It starts on an empty Redis.
func TestStore_SharedLimits(t *testing.T) {
	t.Parallel()
	single, cluster := testenv.StartRedis(t), testenv.StartRedisCluster(t)
	for name, scenario := range map[string]func(*testing.T, string, []*testenv.RedisServer){
		"concurrent strict checks":      testConcurrentStrictChecks,
		"concurrent slots":              testConcurrentSlots,
		"permits":                       testPermits,
		"rules in different hash slots": testRulesInDifferentHashSlots,
		"subcounters across shards":     testSubcountersAcrossShards,
		"script flush":                  testScriptFlush,
		"key TTLs":                      testKeyTTLs,
	} {
		for url, nodes := range map[string][]*testenv.RedisServer{single.URL: {single}, cluster.URL: cluster.Primaries} {
			t.Run(fmt.Sprintf("%s/%d nodes", name, len(nodes)), func(t *testing.T) {
				for _, node := range nodes {
					node.Do("FLUSHALL")
				}
				scenario(t, url, nodes)
			})
		}
	}
}

var rateAlgorithmFields = []string{"token_bucket", "gcra, burst: 100", "fixed_window", "sliding_window", "sliding_log"}

// buildRulePerAlgorithm returns a rule of 100 per year for each algorithm. The tier is its index.
func buildRulePerAlgorithm(fields string) (rules string) {
	for i, algorithm := range rateAlgorithmFields {
		rules += fmt.Sprintf("\n  - {id: r%d, match: {tier: '%[1]d'}, scope: tenant, limit: 100, window: 365d, algorithm: %s, %s}", i, algorithm, fields)
	}
	return rules
}

func testConcurrentStrictChecks(t *testing.T, url string, _ []*testenv.RedisServer) {
	f := newFleet(t, url, 12, longTimeout, buildRulePerAlgorithm("consistency: strict"))
	for i := range rateAlgorithmFields {
		f.expectAdmitted(100, 400, limiter.Request{Tenant: "acme", Tier: strconv.Itoa(i)})
	}
}

func testConcurrentSlots(t *testing.T, url string, _ []*testenv.RedisServer) {
	f := newFleet(t, url, 12, longTimeout, `
  - {id: slots, scope: tenant, algorithm: concurrency, limit: 10, window: 1h}`)
	request := limiter.Request{Tenant: "acme"}
	holders := f.expectAdmitted(9, 9, request)
	f.expectAdmitted(1, 50, request)
	for i, holder := range holders {
		for attempt, worker := range []*limiter.Limiter{f.workers[i], f.workers[i+1]} {
			if counted, err := worker.Settle(t.Context(), limiter.Settlement{Ticket: holder.Ticket}); err != nil || counted != (attempt == 0) {
				t.Fatalf("settlement %d of a ticket: counted = %t, error = %v, expected only the first to count", attempt+1, counted, err)
			}
		}
	}
	f.expectAdmitted(9, 200, request)
}

// With a limit of 200, a budget is 0 on 12 workers, and 1 for each of the 10 that get a permit.
func testPermits(t *testing.T, url string, _ []*testenv.RedisServer) {
	f := newFleet(t, url, 12, longTimeout, `
  - {id: quota, scope: tenant, algorithm: fixed_window, limit: 200, window: 365d}`)
	request := limiter.Request{Tenant: "acme"}
	admittedCount := 0
	for i := range 3 {
		testenv.WaitUntil(t, "a check is admitted without waiting", func() bool {
			waitsBefore := f.workers[i].Status().Waits
			admittedCount++
			return f.check(i, request).Allowed && f.workers[i].Status().Waits == waitsBefore
		})
	}
	admitted, _ := f.checkConcurrently(600, request)
	if total := admittedCount + len(admitted); total < 200 || total > 210 {
		t.Errorf("admitted %d, expected 200 to 210", total)
	}
}

func testRulesInDifferentHashSlots(t *testing.T, url string, _ []*testenv.RedisServer) {
	f := newFleet(t, url, 2, longTimeout, `
  - {id: all, scope: global, limit: 5, window: 1d, consistency: strict}
  - {id: each, scope: tenant, limit: 3, window: 1d, consistency: strict}`)
	for i, expected := range []bool{true, true, true, false, true, true, false, false} {
		tenant := []string{"a", "b"}[i/4]
		if d := f.check(i, limiter.Request{Tenant: tenant}); d.Allowed != expected || d.Degraded {
			t.Errorf("check %d of tenant %s: decision = %+v, expected Allowed = %t", i%4+1, tenant, d, expected)
		}
	}
}

func testSubcountersAcrossShards(t *testing.T, url string, nodes []*testenv.RedisServer) {
	f := newFleet(t, url, 3, longTimeout, `
  - {id: hot, scope: global, limit: 100, window: 365d, consistency: strict, subcounters: 16}`)
	f.expectAdmitted(100, 300, limiter.Request{})
	total := 0
	for _, node := range nodes {
		counters := len(strings.Fields(node.Do("KEYS", "*}a*")))
		total += counters
		if counters == 0 {
			t.Errorf("%s holds 0 subcounters, expected at least 1", node.Addr)
		}
	}
	if total != 16 {
		t.Errorf("Redis holds %d subcounters, expected 16", total)
	}
}

func testScriptFlush(t *testing.T, url string, nodes []*testenv.RedisServer) {
	f := newFleet(t, url, 2, longTimeout, fivePerDayRule)
	requests := make([]limiter.Request, 40)
	for i := range requests {
		requests[i].User = strconv.Itoa(i)
	}
	decisions := make([]limiter.Decision, len(requests))
	for round := range 7 {
		nodes[round%len(nodes)].Do("SCRIPT", "FLUSH")
		testenv.RequireNoError(t, f.workers[round%2].CheckEach(t.Context(), requests, decisions))
		for _, d := range decisions {
			if d.Degraded || d.Allowed != (round < 5) || d.Remaining != int64(max(4-round, 0)) {
				t.Fatalf("check %d of a user: decision = %+v, expected Allowed = %t and Remaining = %d", round+1, d, round < 5, max(4-round, 0))
			}
		}
	}
}

func testKeyTTLs(t *testing.T, url string, nodes []*testenv.RedisServer) {
	f := newFleet(t, url, 2, longTimeout, buildRulePerAlgorithm("consistency: strict")+`
  - {id: daily, scope: user, limit: 10, window: 1d}
  - {id: slots, scope: key, algorithm: concurrency, limit: 10, window: 1h}
  - {id: shared, match: {tier: shared}, scope: global, purpose: capacity, limit: 10, window: 1m, share: {by: tenant}}`)
	listTTLs := func(pattern string) (seconds []int) {
		for _, node := range nodes {
			for key := range strings.FieldsSeq(node.Do("KEYS", pattern)) {
				ttl, err := strconv.Atoi(node.Do("TTL", key))
				testenv.RequireNoError(t, err)
				seconds = append(seconds, ttl)
			}
		}
		return seconds
	}
	f.expectAdmitted(10, 12, limiter.Request{User: "u"})
	if actual := listTTLs("*}a*"); len(actual) != 1 || actual[0] < 86000 || actual[0] > 90000 {
		t.Errorf("TTLs of an empty bucket of 10 per day = %v, expected one from 86000 to 90000", actual)
	}

	for i := range rateAlgorithmFields {
		f.expectAdmitted(1, 1, limiter.Request{Tenant: "acme", Tier: strconv.Itoa(i)})
	}
	holders := f.expectAdmitted(2, 2, limiter.Request{Key: "k"})
	_, err := f.workers[1].Settle(t.Context(), limiter.Settlement{Ticket: holders[0].Ticket})
	testenv.RequireNoError(t, err)
	testenv.WaitUntil(t, "demand is reported", func() bool {
		f.checkConcurrently(20, limiter.Request{Tenant: "acme", Tier: "shared"})
		return len(listTTLs("*}b*")) > 0
	})
	for _, kind := range []keyType{counterKey, logKey, demandTableKey, settlementStatKey, ticketKey, idempotencyKey, membersKey} {
		if actual := listTTLs("*}" + string(rune(kind)) + "*"); len(actual) == 0 || slices.Contains(actual, -1) {
			t.Errorf("TTLs of the keys of type %c = %v, expected at least one key, and a TTL on each", kind, actual)
		}
	}
}
