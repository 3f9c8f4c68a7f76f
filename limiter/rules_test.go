package limiter_test

import (
	"errors"
	"testing"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

func TestApply_KeepsCountersOfOtherRules(t *testing.T) {
	forEachRateAlgorithm(t, func(f *fixture, algorithm rule.Algorithm) {
		a := newKeyRule(algorithm, 2, "1h")
		b := rule.Rule{ID: "b", Scope: rule.ScopeTenant, Limit: 5, Window: "1s"}
		f.setRules(a, b)
		f.expectAdmitted(2, 3, alice)
		b.Limit = 6
		a.Description = "edited"
		f.setRules(b, a)
		f.expectAdmitted(0, 3, alice)
	})
}

func TestApply_CountersFollowGeneration(t *testing.T) {
	forEachRateAlgorithm(t, func(f *fixture, algorithm rule.Algorithm) {
		r := newKeyRule(algorithm, 2, "1h")
		f.applyGenerations(map[string]int64{r.ID: 1}, r)
		f.expectAdmitted(2, 3, alice)
		f.setRules()
		f.applyGenerations(map[string]int64{r.ID: 3}, r)
		f.expectAllowed(alice)
		f.applyGenerations(map[string]int64{r.ID: 1}, r)
		f.expectAdmitted(0, 3, alice)
	})
}

func TestCheck_BeforeFirstRules(t *testing.T) {
	inProcess.run(t, limiter.Config{}, func(f *fixture) {
		expectEqual(f, "ready and degraded", [2]bool{f.nextWorker().Ready(), f.expectAllowed(alice).Degraded}, [2]bool{false, true})
	})
}

func TestSetRules_ErrorKeepsOldRules(t *testing.T) {
	inProcess.run(t, limiter.Config{}, func(f *fixture) {
		l := f.nextWorker()
		r := newHourlyRule("r", rule.ScopeKey, 1)
		expectEqual(f, "error", l.SetRules(r), nil)
		f.expectAdmitted(1, 2, alice)
		if err := l.SetRules(rule.Rule{ID: "bad"}); err == nil {
			f.Fatal("SetRules with no scope = nil, expected an error")
		}
		f.expectAdmitted(0, 1, alice)
		expectEqual(f, "error", errors.Join(l.SetRules(), l.SetRules(r)), nil)
		f.expectAdmitted(1, 2, alice)
	})
}
