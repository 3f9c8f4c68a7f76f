package redisstore

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
	"github.com/weir-limiter/weir/rule"
)

func TestScript_ExtremeRules(t *testing.T) {
	server := testenv.StartRedis(t)
	n := 0
	for _, algorithm := range []rule.Algorithm{rule.TokenBucket, rule.FixedWindow, rule.SlidingWindow, rule.SlidingLog, rule.Concurrency} {
		for _, purpose := range []rule.Purpose{rule.Plan, rule.Capacity} {
			for _, window := range []rule.Window{"1ms", "366d"} {
				for _, limit := range []int64{1, 100000, rule.MaxLimit} {
					for _, burst := range []int64{0, 1, 1e9, 1e12, rule.MaxLimit} {
						n++
						r := rule.Rule{ID: fmt.Sprint("r", n), Scope: rule.ScopeKey, Algorithm: algorithm, Purpose: purpose, Window: window, Limit: limit, Burst: burst, Consistency: rule.Strict}
						secret := rule.SecretFrom("x")
						if _, err := r.Normalize(&secret); err != nil {
							continue
						}
						t.Run(fmt.Sprint(algorithm, "/", purpose, "/", window, "/", limit, "/", burst), func(t *testing.T) {
							l := startWorker(t, openStore(t, server.URL), longTimeout, " []")
							testenv.RequireNoError(t, l.SetRules(r))
							check := func(cost int64, p rule.Priority) {
								d, err := l.Check(t.Context(), limiter.Request{Key: "a", Cost: cost, WantTicket: true, Priority: p})
								testenv.RequireNoError(t, err)
								if d.Degraded || d.Remaining < 0 || d.Reset < 0 || d.RetryAfter < 0 {
									t.Fatalf("cost %d: decision = %+v (%s), expected no degradation and nothing negative", cost, d, l.Status().Cause)
								}
								if maxCost := int64(rule.MaxLimit); d.Allowed {
									_, err = l.Settle(t.Context(), limiter.Settlement{Ticket: d.Ticket, Cost: &maxCost})
									if isLeaseOver := errors.Is(err, limiter.ErrExpiredTicket) && algorithm == rule.Concurrency && window == "1ms"; !isLeaseOver {
										testenv.RequireNoError(t, err)
									}
								}
							}
							check(1, "")
							check(1, "")
							check(1<<63-1, rule.Critical)
							testenv.RequireNoError(t, l.Reset(t.Context(), r.ID, limiter.Request{Key: "a"}))
							check(limit, "")
						})
					}
				}
			}
		}
	}
}

func TestScript_LongLogScanIsBounded(t *testing.T) {
	server := testenv.StartRedis(t)
	l := startWorker(t, openStore(t, server.URL), longTimeout, "\n  - {id: log, scope: key, algorithm: sliding_log, limit: 2000, window: 1h}")
	requests, out := make([]limiter.Request, 1000), make([]limiter.Decision, 1000)
	for i := range requests {
		requests[i] = limiter.Request{Key: "a", Cost: 2}
	}
	testenv.RequireNoError(t, l.CheckEach(t.Context(), requests, out))
	server.Do("CONFIG", "RESETSTAT")
	d, err := l.Check(t.Context(), limiter.Request{Key: "a", Cost: 1500})
	testenv.RequireNoError(t, err)
	reads, err := strconv.Atoi(regexp.MustCompile(`zscore:calls=(\d+)`).FindStringSubmatch(server.Do("INFO", "commandstats"))[1])
	testenv.RequireNoError(t, err)
	if d.Allowed || reads > 50 {
		t.Errorf("%d ZSCORE calls for %+v, expected at most 50 and a refusal", reads, d)
	}
}

func TestScript_LogAdmissionCommandCount(t *testing.T) {
	server := testenv.StartRedis(t)
	store := openStore(t, server.URL)
	workload := costWorkload{kind: algorithm.SlidingLog, hasOperations: true}
	// The first admission creates the sorted set, and the others find it.
	for i, expected := range []int{2, 4, 4} {
		server.Do("CONFIG", "RESETSTAT")
		batch := storeproto.Batch{Sequence: uint64(i + 1)}
		workload.addCounter(&batch, 1)
		testenv.RequireNoError(t, store.Exchange(t.Context(), &batch))
		commandCount := 0
		for _, match := range regexp.MustCompile(`cmdstat_z\w+:calls=(\d+)`).FindAllStringSubmatch(server.Do("INFO", "commandstats"), -1) {
			calls, err := strconv.Atoi(match[1])
			testenv.RequireNoError(t, err)
			commandCount += calls
		}
		if used := batch.Counters[0].State.Used; commandCount != expected || used != float64(i+1) {
			t.Errorf("%d sorted set commands and usage %v, expected %d and %d", commandCount, used, expected, i+1)
		}
	}
}

func TestSettle_FinalSlotReleaseLeavesNoTicketKey(t *testing.T) {
	server := testenv.StartRedis(t)
	l := startWorker(t, openStore(t, server.URL), longTimeout, `
  - {id: slots, scope: key, algorithm: concurrency, limit: 4, window: 1h}
  - {id: plan, scope: key, limit: 1000, window: 1h}`)
	for range 100 {
		d, err := l.Check(t.Context(), limiter.Request{Key: "a"})
		testenv.RequireNoError(t, err)
		_, err = l.Settle(t.Context(), limiter.Settlement{Ticket: d.Ticket, Status: 200, Final: true})
		testenv.RequireNoError(t, err)
	}
	keys, err := strconv.Atoi(regexp.MustCompile(`keys=(\d+)`).FindStringSubmatch(server.Do("INFO", "keyspace"))[1])
	testenv.RequireNoError(t, err)
	if keys > 5 {
		t.Errorf("Redis holds %d keys, expected at most 5", keys)
	}
}
