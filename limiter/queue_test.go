package limiter_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

// newQueueRule returns a global rule that admits one request every 10 ms.
func newQueueRule(maxWait rule.Window, maxSize int) rule.Rule {
	return rule.Rule{
		ID: "backend", Scope: rule.ScopeGlobal, Algorithm: rule.GCRA, Limit: 100, Window: "1s",
		Queue: &rule.Queue{MaxWait: maxWait, MaxSize: maxSize},
	}
}

type queuedResult struct {
	limiter.Decision
	request limiter.Request
	wait    time.Duration
}

// queuedChecks records concurrent checks in the order in which they return.
type queuedChecks struct {
	*fixture
	running sync.WaitGroup
	mu      sync.Mutex
	results []queuedResult
}

// start begins count checks, each once the last has returned or is waiting. An admitted one holds its slot for 10 ms.
func (q *queuedChecks) start(ctx context.Context, count int, request limiter.Request) {
	for range count {
		worker := q.nextWorker()
		q.running.Go(func() {
			startedAt := time.Now()
			decision, err := worker.Check(ctx, request)
			if err != nil {
				q.Error(err)
			}
			q.mu.Lock()
			q.results = append(q.results, queuedResult{decision, request, time.Since(startedAt)})
			q.mu.Unlock()
			if decision.HoldsSlot {
				time.Sleep(10 * time.Millisecond)
				_, _ = worker.Settle(background, limiter.Settlement{Ticket: decision.Ticket})
			}
		})
		synctest.Wait()
	}
}

// countReturned counts the checks that have returned so far.
func (q *queuedChecks) countReturned() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.results)
}

// countReasons waits for all checks, and counts them by reason. An admission has none.
func (q *queuedChecks) countReasons() string {
	q.running.Wait()
	counts := map[limiter.Reason]int{}
	for _, result := range q.results {
		counts[result.Reason]++
	}
	return fmt.Sprint(counts)
}

func (q *queuedChecks) findLongestWait(tenant string) (longest time.Duration) {
	q.running.Wait()
	for _, result := range q.results {
		if result.request.Tenant == tenant {
			longest = max(longest, result.wait)
		}
	}
	return longest
}

func runQueueTest(t *testing.T, test func(*queuedChecks), rules ...rule.Rule) {
	inProcess.run(t, limiter.Config{}, func(f *fixture) {
		f.setRules(rules...)
		test(&queuedChecks{fixture: f})
	})
}

func TestQueue_MarksOnlyChecksThatWaited(t *testing.T) {
	runQueueTest(t, func(q *queuedChecks) {
		q.start(background, 3, alice)
		q.running.Wait()
		time.Sleep(time.Second)
		q.start(background, 1, alice)
		q.running.Wait()
		var actual []string
		for _, result := range q.results {
			actual = append(actual, fmt.Sprintf("%s:%t", result.Reason, result.Queued))
		}
		expectEqual(q.fixture, "reasons and Queued", fmt.Sprint(actual), "[:false queue_full:false :true :false]")
	}, newQueueRule("1s", 1))
}

func TestQueue_ServesBurstThatFitsMaxWait(t *testing.T) {
	for _, algorithm := range append(slices.Clone(rateAlgorithms), rule.Concurrency) {
		t.Run(string(algorithm), func(t *testing.T) {
			forEachBackend(t, func(f *fixture) {
				r := newKeyRule(algorithm, 10, "100ms")
				r.Queue = &rule.Queue{MaxWait: "1s"}
				f.setRules(r)
				q := &queuedChecks{fixture: f}
				q.start(background, 60, alice)
				expectEqual(f, "reasons", q.countReasons(), "map[:60]")
				minWait := 400 * time.Millisecond
				if algorithm == rule.Concurrency {
					minWait = 50 * time.Millisecond
				}
				if wait := q.findLongestWait(""); wait < minWait {
					f.Errorf("longest wait = %s, expected at least %s", wait, minWait)
				}
			})
		})
	}
}

func TestQueue_RefusesAtOnceWhatCannotMakeIt(t *testing.T) {
	runQueueTest(t, func(q *queuedChecks) {
		q.start(background, 30, alice)
		expectEqual(q.fixture, "checks that have returned", q.countReturned(), 20)
		expectEqual(q.fixture, "reasons", q.countReasons(), "map[:11 queue_timeout:19]")
		if last := q.results[19]; last.RetryAfter < 100*time.Millisecond {
			q.Errorf("RetryAfter = %s, expected at least the queue's 100ms", last.RetryAfter)
		}
	}, newQueueRule("105ms", 0))
}

func TestQueue_KeepsToCallerDeadline(t *testing.T) {
	runQueueTest(t, func(q *queuedChecks) {
		ctx, cancel := context.WithTimeout(background, 35*time.Millisecond)
		defer cancel()
		q.start(ctx, 10, alice)
		expectEqual(q.fixture, "reasons", q.countReasons(), "map[:4 queue_timeout:6]")
	}, newQueueRule("1s", 0))
}

func TestQueue_HigherPriorityGoesFirstAndDisplacesLower(t *testing.T) {
	runQueueTest(t, func(q *queuedChecks) {
		q.start(background, 7, limiter.Request{Tenant: "low", Priority: rule.Low})
		q.start(background, 2, limiter.Request{Tenant: "high", Priority: rule.High})
		expectEqual(q.fixture, "reasons", q.countReasons(), "map[:6 queue_full:3]")
		expectEqual(q.fixture, "longest wait of high", q.findLongestWait("high"), 20*time.Millisecond)
	}, newQueueRule("1s", 5))
}

func TestQueue_QuietTenantIsNotDelayedByFlood(t *testing.T) {
	for _, floodSize := range []int{10, 400} {
		runQueueTest(t, func(q *queuedChecks) {
			q.start(background, floodSize, limiter.Request{Tenant: "noisy"})
			for range 5 {
				q.start(background, 1, limiter.Request{Tenant: "quiet"})
				time.Sleep(50 * time.Millisecond)
			}
			if wait := q.findLongestWait("quiet"); wait > 20*time.Millisecond {
				q.Errorf("beside a flood of %d, longest wait = %s, expected at most two turns", floodSize, wait)
			}
		}, newQueueRule("5s", 0))
	}
}

func TestQueue_TenantsTakeTurnsByWeight(t *testing.T) {
	r := newQueueRule("5s", 0)
	r.Share = &rule.Share{By: "tenant", Weights: map[string]float64{"heavy": 3}}
	runQueueTest(t, func(q *queuedChecks) {
		q.start(background, 60, limiter.Request{Tenant: "light"})
		q.start(background, 60, limiter.Request{Tenant: "heavy"})
		expectEqual(q.fixture, "reasons", q.countReasons(), "map[:120]")
		heavyCount := 0
		for _, result := range q.results[1:41] {
			if result.request.Tenant == "heavy" {
				heavyCount++
			}
		}
		if heavyCount < 29 || heavyCount > 31 {
			q.Errorf("heavy had %d of 40 turns, expected 30", heavyCount)
		}
	}, r)
}

func TestQueue_WaiterHoldsNothingOnOtherRules(t *testing.T) {
	runQueueTest(t, func(q *queuedChecks) {
		ctx, disconnect := context.WithCancel(background)
		q.start(ctx, 5, alice)
		expectEqual(q.fixture, "waiting", q.workers[0].QueueStats()[0].Waiting, 4)
		disconnect()
		expectEqual(q.fixture, "reasons", q.countReasons(), "map[:1 queue_timeout:4]")
		expectEqual(q.fixture, "waiting after the disconnect", q.workers[0].QueueStats()[0].Waiting, 0)
		q.expectAdmitted(2, 4, alice)
		expectEqual(q.fixture, "reason past the plan", q.check(alice).Reason, limiter.OverLimit)
	}, newQueueRule("1s", 0), newKeyRule(rule.FixedWindow, 3, "1d"))
}

func TestQueue_DrainRefusesWaiters(t *testing.T) {
	runQueueTest(t, func(q *queuedChecks) {
		q.start(background, 5, alice)
		q.workers[0].DrainQueues()
		q.start(background, 1, alice)
		expectEqual(q.fixture, "reasons", q.countReasons(), "map[:1 queue_full:5]")
		expectEqual(q.fixture, "longest wait", q.findLongestWait(""), 0)
	}, newQueueRule("1s", 0))
}

func TestQueue_ShadowRuleAndPeekNeverWait(t *testing.T) {
	r := newQueueRule("1s", 0)
	shadow := r
	shadow.Action = rule.Shadow
	runQueueTest(t, func(q *queuedChecks) {
		q.start(background, 3, alice)
		q.setRules(r)
		q.start(background, 1, limiter.Request{Peek: true})
		expectEqual(q.fixture, "reasons", q.countReasons(), "map[:3 limit:1]")
		expectEqual(q.fixture, "longest wait", q.findLongestWait(""), 0)
	}, shadow)
}

func TestQueue_BatchWaitsConcurrentlyAndIsObservedOnce(t *testing.T) {
	observer := &decisionCounter{}
	inProcess.run(t, limiter.Config{Observer: observer}, func(f *fixture) {
		f.setRules(newQueueRule("55ms", 0))
		decisions := make([]limiter.Decision, 10)
		startedAt := time.Now()
		expectEqual(f, "error", f.workers[0].CheckEach(background, make([]limiter.Request, 10), decisions), nil)
		expectEqual(f, "duration", time.Since(startedAt), 50*time.Millisecond)
		admitted := slices.DeleteFunc(decisions, func(d limiter.Decision) bool { return !d.Allowed })
		expectEqual(f, "admitted and observed", [2]int{len(admitted), observer.count}, [2]int{6, 10})
	})
}

type decisionCounter struct{ count int }

func (c *decisionCounter) Decided(*limiter.Event)       { c.count++ }
func (c *decisionCounter) Corrected(limiter.Correction) {}
