package limiter_test

import (
	"testing"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

func newAdaptiveRule(limit int64) rule.Rule {
	return rule.Rule{
		ID: "backend", Scope: rule.ScopeGlobal, Purpose: rule.Capacity, Algorithm: rule.Concurrency, Limit: limit, Window: "30s",
		Adaptive: &rule.Adaptive{Min: 1, Max: 100},
	}
}

// runInProcess runs test on one limiter without a store, where an adaptive limit is exact.
func runInProcess(t *testing.T, test func(*fixture)) { inProcess.run(t, limiter.Config{}, test) }

func TestAdaptive_HoldsSlotUntilSettlementOrLease(t *testing.T) {
	runInProcess(t, func(f *fixture) {
		f.setRules(newAdaptiveRule(10))
		first := f.expectAllowed(limiter.Request{})
		expectEqual(f, "Limit", first.Limit, 10)
		expectEqual(f, "Remaining", first.Remaining, 9)
		f.expectAdmitted(9, 20, limiter.Request{})
		f.expectRefused(limiter.Request{}, limiter.NoSlot, 1)

		time.Sleep(10 * time.Millisecond)
		expectEqual(f, "first settlement", f.settle(limiter.Settlement{Ticket: first.Ticket, Status: 200}), true)
		expectEqual(f, "second settlement", f.settle(limiter.Settlement{Ticket: first.Ticket, Status: 200}), false)
		f.expectAdmitted(1, 5, limiter.Request{})
		f.expectAllowed(limiter.Request{Priority: rule.Critical})
		expected := limiter.ConcurrencyStats{Rule: "backend", Limit: 10, InFlight: 11, Succeeded: 1, LatencySeconds: 0.01}
		expectEqual(f, "stats", f.nextWorker().ConcurrencyStats()[0], expected)

		time.Sleep(31 * time.Second)
		f.expectAdmitted(10, 20, limiter.Request{})
	})
}

func TestAdaptive_RequestThatAnotherRuleRefusesHoldsNoSlot(t *testing.T) {
	runInProcess(t, func(f *fixture) {
		f.setRules(newAdaptiveRule(5), newHourlyRule("per-key", rule.ScopeKey, 2))
		f.expectAdmitted(2, 20, limiter.Request{Key: "alice"})
		f.expectAllowed(limiter.Request{Peek: true})
		f.expectAdmitted(3, 20, limiter.Request{})
	})
}

func TestAdaptive_OverrideIsFixedAndCountedSeparately(t *testing.T) {
	runInProcess(t, func(f *fixture) {
		r := newAdaptiveRule(5)
		r.Overrides = []rule.Override{{Match: rule.Match{"tenant": {"blocked"}}}, {Match: rule.Match{"tenant": {"pinned"}}, Limit: 2}}
		f.setRules(r)
		f.expectRefused(limiter.Request{Tenant: "blocked"}, limiter.NeverFits, 0)
		f.expectAdmitted(2, 10, limiter.Request{Tenant: "pinned"})
		f.expectAdmitted(5, 10, limiter.Request{})
	})
}

func TestAdaptive_EditKeepsSlots(t *testing.T) {
	runInProcess(t, func(f *fixture) {
		f.setRules(newAdaptiveRule(5))
		f.expectAdmitted(5, 10, limiter.Request{})
		f.setRules(newAdaptiveRule(8))
		f.expectAdmitted(3, 10, limiter.Request{})
	})
}

func TestAdaptive_ShadowRuleRefusesNothing(t *testing.T) {
	runInProcess(t, func(f *fixture) {
		r := newAdaptiveRule(2)
		r.Action = rule.Shadow
		f.setRules(r)
		f.expectAdmitted(10, 10, limiter.Request{})
		expectEqual(f, "InFlight", f.nextWorker().ConcurrencyStats()[0].InFlight, 2)
	})
}

func TestConcurrencyShare_OneTenantGetsExactlyTheLimit(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		r := newAdaptiveRule(6)
		r.Adaptive = nil
		r.Share = &rule.Share{By: rule.AttrTenant}
		f.setRules(r)
		request := limiter.Request{Tenant: "acme"}
		first := f.expectAllowed(request)
		f.expectAdmitted(5, 20, request)
		time.Sleep(time.Second)
		f.settle(limiter.Settlement{Ticket: first.Ticket})
		time.Sleep(time.Second)
		f.expectAdmitted(1, 20, request)
	})
}
