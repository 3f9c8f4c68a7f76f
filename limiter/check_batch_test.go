package limiter_test

import (
	"errors"
	"testing"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

func TestCheckTogether_ChargesAllOrNone(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.setRules(newHourlyRule("tenant", rule.ScopeTenant, 3), newHourlyRule("user", rule.ScopeUser, 1))
		out := make([]limiter.Decision, 3)
		together := func(requests ...limiter.Request) bool {
			if err := f.nextWorker().CheckTogether(background, requests, out); err != nil {
				f.Fatal(err)
			}
			time.Sleep(time.Second)
			return out[0].Allowed
		}
		a := limiter.Request{Tenant: "a"}
		u := limiter.Request{User: "u"}
		expectEqual(f, "Allowed of the first batch", together(a, a, u), true)
		expectEqual(f, "Remaining of a counter that two requests share", out[0].Remaining, 1)
		expectEqual(f, "Allowed of the second batch", together(a, u), false)
		expectEqual(f, "Blameless", [2]bool{out[0].Blameless, out[1].Blameless}, [2]bool{true, false})
		expectEqual(f, "Allowed of two requests where one fits", together(a, a), false)
		f.expectAdmitted(1, 3, a)
	})
}

func TestCheckEach_IndependentUnlessOneIsMalformed(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.setRules(newHourlyRule("key", rule.ScopeKey, 2))
		out := make([]limiter.Decision, 4)
		err := f.nextWorker().CheckEach(background, []limiter.Request{alice, {IP: "nowhere"}}, out)
		if requestError, ok := errors.AsType[*limiter.RequestError](err); !ok || requestError.Field != "checks[1].ip" {
			f.Fatalf("error = %v, expected a RequestError for checks[1].ip", err)
		}
		if err := f.nextWorker().CheckEach(background, []limiter.Request{alice, alice, alice, {Key: "bob"}}, out); err != nil {
			f.Fatal(err)
		}
		expectEqual(f, "Allowed", [4]bool{out[0].Allowed, out[1].Allowed, out[2].Allowed, out[3].Allowed}, [4]bool{true, true, false, true})
	})
}
