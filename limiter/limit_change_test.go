package limiter_test

import (
	"testing"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

func TestLimitChange_RaiseAppliesImmediately(t *testing.T) {
	forEachRateAlgorithm(t, func(f *fixture, algorithm rule.Algorithm) {
		f.setRules(newKeyRule(algorithm, 10, "1h"))
		f.expectAdmitted(10, 50, alice)
		f.setRules(newKeyRule(algorithm, 20, "1h"))
		f.expectAdmitted(10, 50, alice)
	})
}

func TestLimitChange_ShorterWindow(t *testing.T) {
	forEachRateAlgorithm(t, func(f *fixture, algorithm rule.Algorithm) {
		r := newKeyRule(algorithm, 5, "1d")
		f.setRules(r)
		f.expectAdmitted(5, 6, alice)
		time.Sleep(time.Minute)
		r.Window = "10s"
		f.setRules(r)
		time.Sleep(10 * time.Second)
		f.expectAllowed(alice)
	})
}

func TestLimitChange_AlgorithmKeepsUsage(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.setRules(newKeyRule(rule.TokenBucket, 5, "1h"))
		f.expectAdmitted(3, 3, alice)
		f.setRules(newKeyRule(rule.FixedWindow, 5, "1h"))
		f.expectAdmitted(2, 5, alice)
	})
}

func TestLimitChange_OverrideSharesCounter(t *testing.T) {
	forEachRateAlgorithm(t, func(f *fixture, algorithm rule.Algorithm) {
		r := newKeyRule(algorithm, 2, "1d")
		f.setRules(r)
		f.expectAdmitted(2, 3, alice)
		r.Overrides = []rule.Override{
			{Match: rule.Match{"key": {secret.Fingerprint("alice")}}, Limit: 6, Expires: f.now().Add(2 * time.Second)},
			{Match: rule.Match{"tier": {""}}, Limit: 3},
		}
		f.setRules(r)
		f.expectAdmitted(3, 3, alice)
		time.Sleep(3 * time.Second)
		d := f.check(alice)
		expectEqual(f, "Limit and Allowed after the expiry", [2]any{d.Limit, d.Allowed}, [2]any{int64(3), false})
	})
}

func TestLimitChange_SmallerLimitDoesNotRefillLarger(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		r := newKeyRule(rule.TokenBucket, 10, "1m")
		r.Overrides = []rule.Override{{Match: rule.Match{"endpoint": {"/bulk"}}, Limit: 100}}
		f.setRules(r)
		admitted := 0
		for range 10 {
			admitted += f.countAdmitted(100, limiter.Request{Key: "alice", Endpoint: "/bulk"})
			time.Sleep(6 * time.Second)
			admitted += f.countAdmitted(1, alice)
		}
		if admitted > 210 {
			f.Fatalf("admitted %d in a minute, expected at most 210", admitted)
		}
	})
}

func TestLimitChange_RaiseConvertsDebt(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.setRules(newKeyRule(rule.FixedWindow, 20, "1h"))
		actual := int64(50)
		f.settle(limiter.Settlement{Ticket: f.expectAllowed(newTicketRequest(1)).Ticket, Cost: &actual})
		f.setRules(newKeyRule(rule.FixedWindow, 55, "1h"))
		f.expectAdmitted(5, 55, alice)
		time.Sleep(time.Hour)
		f.expectAdmitted(55, 55, alice)
	})
}

func TestLimitChange_OldTicketCreatesNoDebt(t *testing.T) {
	strict.run(t, limiter.Config{}, func(f *fixture) {
		f.setRules(newKeyRule(rule.FixedWindow, 10, "1h"))
		actual := int64(31)
		ticket := f.expectAllowed(newTicketRequest(1)).Ticket
		f.setRules(newKeyRule(rule.FixedWindow, 55, "1h"))
		f.expectAdmitted(9, 9, alice)
		f.settle(limiter.Settlement{Ticket: ticket, Cost: &actual})
		time.Sleep(time.Hour)
		f.expectAdmitted(55, 55, alice)
	})
}

func TestLimitChange_OverrideExpiresWhileIdle(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		r := newKeyRule(rule.TokenBucket, 20, "1h")
		r.Overrides = []rule.Override{{Match: rule.Match{"key": {"alice"}}, Limit: 1, Expires: f.now().Add(10 * time.Minute)}}
		f.setRules(r)
		f.expectAdmitted(1, 5, alice)
		time.Sleep(11 * time.Minute)
		f.expectAdmitted(20, 25, alice)
	})
}

func TestLimitChange_TierUpgradeKeepsUsage(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		r := newKeyRule(rule.TokenBucket, 5, "1h")
		r.Overrides = []rule.Override{{Match: rule.Match{"tier": {"paid"}}, Limit: 50}}
		f.setRules(r)
		f.expectAdmitted(5, 200, alice)
		f.expectAdmitted(45, 50, limiter.Request{Key: "alice", Tier: "paid"})
	})
}

func TestLimitChange_UnreportedUsageCreatesNoDebt(t *testing.T) {
	autoThreeWorkers.run(t, limiter.Config{}, func(f *fixture) {
		f.setRules(newKeyRule(rule.FixedWindow, 1000000, "1h"))
		f.expectAdmitted(1500, 1500, alice)
		f.setRules(newKeyRule(rule.FixedWindow, 50, "1h"))
		time.Sleep(20 * time.Second)
		f.countAdmitted(10, alice)
		time.Sleep(time.Hour)
		f.expectAdmitted(50, 50, alice)
	})
}

func TestLimitChange_ReportInFlightCreatesNoDebt(t *testing.T) {
	for _, algorithm := range []rule.Algorithm{rule.TokenBucket, rule.FixedWindow, rule.SlidingWindow} {
		t.Run(string(algorithm), func(t *testing.T) {
			autoThreeWorkers.run(t, limiter.Config{}, func(f *fixture) {
				f.setRules(newKeyRule(algorithm, 1000000, "1m"))
				for range 3000 {
					f.expectAllowed(alice)
					time.Sleep(time.Millisecond)
				}
				f.setRules(newKeyRule(algorithm, 50, "1m"))
				f.countAdmitted(3, alice)
				time.Sleep(2 * time.Minute)
				f.expectAllowed(alice)
			})
		})
	}
}

func TestLimitChange_TimezoneKeepsUsage(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		r := newKeyRule(rule.FixedWindow, 20, rule.Month)
		f.setRules(r)
		f.expectAdmitted(20, 20, alice)
		time.Sleep(time.Minute)
		r.Timezone = "America/New_York"
		f.setRules(r)
		f.expectAdmitted(0, 20, alice)
	})
}

func TestLimitChange_SmallerSlidingWindowCreatesNoDebt(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.setRules(newKeyRule(rule.SlidingWindow, 50, "1m"))
		f.expectAdmitted(50, 50, alice)
		r := newKeyRule(rule.SlidingWindow, 5, "1m")
		r.Window = "30s"
		f.setRules(r)
		f.expectAdmitted(0, 100, alice)
		time.Sleep(time.Minute)
		f.expectAdmitted(5, 10, alice)
	})
}

func TestLimitChange_OldTicketKeepsRaise(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.setRules(newKeyRule(rule.TokenBucket, 10, "1d"))
		ticket := f.expectAllowed(newTicketRequest(1)).Ticket
		f.setRules(newKeyRule(rule.TokenBucket, 50, "1d"))
		f.expectAllowed(newCostRequest(40))
		f.settle(limiter.Settlement{Ticket: ticket, Status: 503})
		f.expectAdmitted(10, 20, alice)
	})
}
