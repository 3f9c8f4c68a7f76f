package limiter_test

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

func TestCheck_AddressSpellingsShareCounter(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.setRules(rule.Rule{ID: "ip", Scope: rule.ScopeIP, Limit: 2, Window: "1m"})
		for _, client := range [][3]string{
			{"2001:db8::1", "[2001:DB8:0::2]:443", "2001:db8::3%eth0"},
			{"2001:db8:0:1::1", "2001:db8:0:1::1", "2001:db8:0:1:ffff::"},
			{"192.0.2.1:1000", "192.0.2.1:1001", "::ffff:192.0.2.1"},
		} {
			f.expectAllowed(limiter.Request{IP: client[0]})
			f.expectAllowed(limiter.Request{IP: client[1]})
			f.expectRefused(limiter.Request{IP: client[2]}, limiter.OverLimit, 30)
		}
	})
}

func TestCheck_DescribesRuleClosestToRefusing(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.setRules()
		expectEqual(f, "decision without rules", f.expectAllowed(alice), limiter.Decision{Allowed: true, Priority: rule.Normal})
		f.setRules(newHourlyRule("all", rule.ScopeGlobal, 50), newKeyRule(rule.TokenBucket, 10, "10s"))
		expectEqual(f, "decision", f.expectAllowed(newCostRequest(3)), limiter.Decision{
			Allowed: true, Rule: "r10s", Scope: rule.ScopeKey, Priority: rule.Normal, Limit: 10, Window: 10 * time.Second, Remaining: 7, Reset: 3 * time.Second,
		})
	})
}

func TestCheck_RefusalChargesNoRule(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		local := newHourlyRule("local", rule.ScopeUser, 1)
		local.Consistency = rule.Local
		f.setRules(newHourlyRule("all", rule.ScopeGlobal, 5), newHourlyRule("tenant", rule.ScopeTenant, 3), local)
		f.expectAdmitted(3, 9, limiter.Request{Tenant: "a"})
		f.expectAdmitted(0, 9, limiter.Request{Tenant: "a", User: "u"})
		f.expectAdmitted(2, 9, limiter.Request{Tenant: "b"})
		time.Sleep(time.Second) // on a cluster, the charge on the tenant's rule is rolled back in the background
		f.setRules(newHourlyRule("tenant", rule.ScopeTenant, 3), local)
		f.expectAdmitted(1, 9, limiter.Request{Tenant: "b"})
	})
}

func TestCheck_MalformedRequest(t *testing.T) {
	inProcess.run(t, limiter.Config{}, func(f *fixture) {
		f.setRules(newHourlyRule("all", rule.ScopeGlobal, 1))
		for field, request := range map[string]limiter.Request{
			"cost": {Cost: -1}, "ip": {IP: "300.1.1.1"}, "priority": {Priority: "urgent"}, "key_fingerprint": {KeyFingerprint: "fp:1"},
			"attributes.tenant": {Attributes: []limiter.Attribute{{Name: "tenant", Value: "a"}}},
			"attributes.a":      {Attributes: []limiter.Attribute{{Name: "a", Value: "1"}, {Name: "a", Value: "2"}}},
		} {
			_, err := f.nextWorker().Check(background, request)
			if requestError, ok := errors.AsType[*limiter.RequestError](err); !ok || requestError.Field != field {
				f.Errorf("error = %v, expected a RequestError for %s", err, field)
			}
		}
		f.expectAllowed(alice)
	})
}

func TestCheck_PeekChargesNothing(t *testing.T) {
	forEachRateAlgorithm(t, func(f *fixture, algorithm rule.Algorithm) {
		f.setRules(newKeyRule(algorithm, 1, "1h"))
		peek := limiter.Request{Key: "alice", Peek: true}
		f.expectAdmitted(3, 3, peek)
		f.expectAllowed(alice)
		f.expectAdmitted(0, 3, peek)
	})
}

func TestCheck_CostsExceptAndReplaces(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		base := newHourlyRule("base", rule.ScopeTenant, 10)
		paid := newHourlyRule("paid", rule.ScopeTenant, 15)
		trial := newHourlyRule("trial", rule.ScopeTenant, 1)
		base.Costs = []rule.Cost{{Match: rule.Match{"endpoint": {"/export/free"}}, Cost: 0}, {Match: rule.Match{"endpoint": {"/export/**"}}, Cost: 2}}
		base.Except = rule.Matches{{"ip": {"10.0.0.0/8"}}}
		paid.Match = rule.Match{"tier": {"paid"}}
		paid.Replaces = []string{"base"}
		trial.Action = rule.Shadow
		trial.Replaces = []string{"base"}
		f.setRules(base, paid, trial)
		f.expectAdmitted(2, 5, limiter.Request{Tenant: "a", Endpoint: "/export/x", Cost: 2})
		f.expectAdmitted(2, 5, limiter.Request{Tenant: "a"})
		f.expectAdmitted(5, 5, limiter.Request{Tenant: "a", Endpoint: "/export/free"})
		f.expectAdmitted(5, 5, limiter.Request{Tenant: "a", IP: "10.1.2.3"})
		f.expectAdmitted(15, 20, limiter.Request{Tenant: "a", Tier: "paid"})
	})
}

func TestCheck_UserIsCountedPerTenant(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.setRules(newHourlyRule("user", rule.ScopeUser, 1))
		for _, request := range []limiter.Request{{User: "u"}, {User: "u", Tenant: "a"}, {User: "u", Tenant: "b"}, {User: "a", Tenant: "u"}} {
			f.expectAdmitted(1, 2, request)
		}
	})
}

func TestCheck_SecondKey(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.setRules(newHourlyRule("key", rule.ScopeKey, 1), newHourlyRule("all", rule.ScopeGlobal, 2))
		f.expectAllowed(limiter.Request{Key: "alice", SecondKey: "bob"})
		f.expectAdmitted(0, 1, limiter.Request{Key: "bob"})
		f.expectAdmitted(0, 1, limiter.Request{Key: "fresh", SecondKey: "alice"})
		time.Sleep(time.Second)
		f.expectAllowed(limiter.Request{Key: "fresh"})
	})
}

func TestCheck_AdHocLimitReplacesRules(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.setRules(newHourlyRule("all", rule.ScopeGlobal, 0))
		f.expectAdmitted(2, 3, limiter.Request{AdHoc: limiter.AdHocLimit{Counter: "a", Limit: 2, Window: time.Minute}})
		f.expectAdmitted(1, 3, limiter.Request{AdHoc: limiter.AdHocLimit{Counter: "a", Limit: 3, Window: time.Minute}})
		f.expectRefused(limiter.Request{AdHoc: limiter.AdHocLimit{Counter: "b", Window: time.Minute}}, limiter.NeverFits, 0)
	})
}

func TestCheck_SubcountersSumToLimit(t *testing.T) {
	cluster.run(t, limiter.Config{}, func(f *fixture) {
		r := newHourlyRule("hot", rule.ScopeGlobal, 103)
		r.Subcounters = 8
		f.setRules(r)
		f.expectAdmitted(103, 103, alice)
		f.expectAdmitted(0, 100, alice)
		for _, l := range f.workers {
			if err := l.Reset(background, "hot", alice); err != nil {
				f.Fatal(err)
			}
		}
		f.expectAdmitted(103, 200, alice)
	})
}

func TestCheck_FixedRegionShares(t *testing.T) {
	for region, expected := range map[string]int{"eu": 4, "us": 6, "unlisted": 4} {
		inProcess.run(t, limiter.Config{Region: region}, func(f *fixture) {
			r := newHourlyRule("all", rule.ScopeGlobal, 10)
			r.Regions.Shares = map[string]float64{"eu": 40, "us": 60}
			f.setRules(r)
			f.expectAdmitted(expected, 20, alice)
		})
	}
}

func TestCheck_ShadowRuleNeverRefuses(t *testing.T) {
	for _, b := range []backend{inProcess, strict, auto} {
		observer := &countingObserver{charged: map[string]int64{}}
		b.run(t, limiter.Config{Observer: observer}, func(f *fixture) {
			trial := newHourlyRule("trial", rule.ScopeKey, 2)
			trial.Action = rule.Shadow
			f.setRules(trial, newHourlyRule("real", rule.ScopeKey, 6))
			f.expectAdmitted(5, 5, alice)
			f.expectAllowed(limiter.Request{Key: "alice", Peek: true})
			expectEqual(f, "decisions, shadow refusals and charges", [4]int64{int64(observer.decisions), int64(observer.shadowRefused), observer.charged["trial"], observer.charged["real"]}, [4]int64{5, 3, 2, 5})
			expectEqual(f, "Rule", f.expectAllowed(alice).Rule, "real")
		})
	}
}

func TestCheck_ConcurrentChecksAreExact(t *testing.T) {
	forEachRateAlgorithm(t, func(f *fixture, algorithm rule.Algorithm) {
		f.setRules(newKeyRule(algorithm, 40, "1h"), newHourlyRule("all", rule.ScopeGlobal, 55))
		var admitted atomic.Int64
		var group sync.WaitGroup
		for i := range 300 {
			group.Go(func() {
				if d, _ := f.workers[i%len(f.workers)].Check(background, alice); d.Allowed {
					admitted.Add(1)
				}
			})
		}
		group.Wait()
		expectEqual(f, "admitted", admitted.Load(), 40)
		f.expectAdmitted(15, 30, limiter.Request{Key: "bob"})
	})
}

func TestCheck_BudgetHoldsWhileWaitingOnAnotherRule(t *testing.T) {
	auto.run(t, limiter.Config{}, func(f *fixture) {
		f.setRules(newKeyRule(rule.FixedWindow, 200, "1h"), rule.Rule{ID: "abuse", Scope: rule.ScopeIP, Consistency: rule.Strict, Limit: 100000, Window: "1m"})
		f.store.delay.Store(int64(time.Millisecond))
		var admitted atomic.Int64
		var checks sync.WaitGroup
		for range 1200 {
			l := f.nextWorker()
			checks.Go(func() {
				if d, _ := l.Check(background, limiter.Request{Key: "alice", IP: "192.0.2.1"}); d.Allowed {
					admitted.Add(1)
				}
			})
		}
		checks.Wait()
		if admitted.Load() < 200 || admitted.Load() > 215 {
			f.Errorf("admitted %d, expected 200 to 215", admitted.Load())
		}
	})
}
