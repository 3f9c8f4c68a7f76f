package limiter_test

import (
	"errors"
	"testing"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

func newTokenRule(algorithm rule.Algorithm, limit int64) rule.Rule {
	r := newKeyRule(algorithm, limit, "1d")
	r.ID = "tokens"
	r.Unit = "tokens"
	return r
}

func newTokens(amount int64) limiter.Units { return limiter.Units{{Name: "tokens", Amount: amount}} }

func newUnitsRequest(units limiter.Units) limiter.Request {
	return limiter.Request{Key: "alice", Units: units, WantTicket: true}
}

// expectRemaining compares a rule's balance for alice, once every worker has reported its usage.
func (f *fixture) expectRemaining(ruleID string, expected int64) {
	f.Helper()
	time.Sleep(2 * time.Second)
	explanation, err := f.nextWorker().Explain(background, limiter.Request{Key: "alice"})
	if err != nil {
		f.Fatal(err)
	}
	for _, verdict := range explanation.Rules {
		if verdict.Rule == ruleID {
			expectEqual(f, "the balance of "+ruleID, verdict.Remaining, expected)
			return
		}
	}
	f.Fatalf("rules = %+v, expected %s", explanation.Rules, ruleID)
}

func TestUnits_EachRuleIsChargedItsOwnAmount(t *testing.T) {
	forEachRateAlgorithm(t, func(f *fixture, algorithm rule.Algorithm) {
		f.setRules(newHourlyRule("requests", rule.ScopeKey, 10), newTokenRule(algorithm, 1000))
		d := f.expectAllowed(newUnitsRequest(newTokens(200)))
		expectEqual(f, "Unit", d.Unit, "tokens")
		f.settle(limiter.Settlement{Ticket: d.Ticket, Units: newTokens(500)})
		f.expectRemaining("requests", 9)
		f.expectRemaining("tokens", 500)

		d = f.expectAllowed(newUnitsRequest(newTokens(100)))
		f.settle(limiter.Settlement{Ticket: d.Ticket, Cost: new(int64(3))})
		f.expectRemaining("requests", 6)
		f.expectRemaining("tokens", 400)

		d = f.check(newUnitsRequest(newTokens(401)))
		expectEqual(f, "the refusing rule", d.Rule, "tokens")
		expectEqual(f, "Allowed", d.Allowed, false)
		f.expectRemaining("requests", 6)
	})
}

func TestUnits_NoAmountIsAdmittedWhileTheBalanceIsPositive(t *testing.T) {
	forEachRateAlgorithm(t, func(f *fixture, algorithm rule.Algorithm) {
		f.setRules(newTokenRule(algorithm, 1000))
		for _, amount := range []int64{999, 300} {
			d := f.expectAllowed(newUnitsRequest(nil))
			f.settle(limiter.Settlement{Ticket: d.Ticket, Units: newTokens(amount)})
			time.Sleep(2 * time.Second)
		}
		f.expectAdmitted(0, 12, newUnitsRequest(nil))
	})
}

func TestUnits_EventualRuleLearnsOfSettlementsOnOtherWorkers(t *testing.T) {
	backend{"eventual", 3, rule.Eventual, false}.run(t, limiter.Config{}, func(f *fixture) {
		f.setRules(newTokenRule(rule.FixedWindow, 1000))
		d, _ := f.workers[0].Check(background, newUnitsRequest(nil))
		time.Sleep(time.Minute)
		_, _ = f.workers[1].Settle(background, limiter.Settlement{Ticket: d.Ticket, Units: newTokens(1000)})
		_, _ = f.workers[0].Check(background, newUnitsRequest(nil))
		time.Sleep(time.Second)
		d, _ = f.workers[0].Check(background, newUnitsRequest(nil))
		expectEqual(f, "Reason", d.Reason, limiter.OverLimit)
	})
}

func TestUnits_Weights(t *testing.T) {
	split := func(input, output int64) limiter.Units {
		return limiter.NewUnits(map[string]int64{"input_tokens": input, "output_tokens": output, "tokens": input + output})
	}
	for name, test := range map[string]struct {
		model            string
		checked, settled limiter.Units
		status           int
		expectedCharge   int64
	}{
		"weighted sum":                {model: "large", checked: split(10, 20), expectedCharge: 330},
		"settled":                     {model: "large", checked: split(10, 20), settled: split(12, 2), expectedCharge: 66},
		"one unit settled":            {model: "large", checked: split(10, 20), settled: limiter.Units{{Name: "output_tokens", Amount: 1}}, expectedCharge: 45},
		"fractions round up":          {model: "small", checked: split(30, 1), expectedCharge: 4},
		"exact sum of fractions":      {model: "small", checked: split(30, 0), expectedCharge: 3},
		"no weights for the model":    {model: "other", checked: split(10, 20), expectedCharge: 30},
		"no weighted unit":            {model: "large", settled: newTokens(7), expectedCharge: 7},
		"free":                        {model: "free", checked: split(10, 20), settled: split(50, 50)},
		"5xx refund":                  {model: "large", checked: split(10, 20), status: 503},
		"amounts win over the refund": {model: "large", checked: split(10, 20), settled: split(10, 0), status: 503, expectedCharge: 30},
	} {
		t.Run(name, func(t *testing.T) {
			forEachBackend(t, func(f *fixture) {
				r := newTokenRule(rule.FixedWindow, 100_000)
				r.Costs = []rule.Cost{
					{Match: rule.Match{"model": {"large"}}, Weights: map[string]float64{"input_tokens": 3, "output_tokens": 15}},
					{Match: rule.Match{"model": {"small"}}, Weights: map[string]float64{"input_tokens": 0.1, "output_tokens": 0.4}},
					{Match: rule.Match{"model": {"free"}}},
				}
				f.setRules(r)
				request := newUnitsRequest(test.checked)
				request.Attributes = []limiter.Attribute{{Name: "model", Value: test.model}}
				f.settle(limiter.Settlement{Ticket: f.expectAllowed(request).Ticket, Units: test.settled, Status: test.status})
				f.callCount = 0 // only the worker that made a small charge knows of it
				f.expectRemaining("tokens", 100_000-test.expectedCharge)
			})
		})
	}
}

func TestUnits_EstimateFitsAFullBalance(t *testing.T) {
	forEachRateAlgorithm(t, func(f *fixture, algorithm rule.Algorithm) {
		f.setRules(newTokenRule(algorithm, 1000))
		request := newUnitsRequest(newTokens(4096))
		f.expectRefused(request, limiter.NeverFits, 0)
		request.IsEstimate = true
		d := f.expectAllowed(request)
		expectEqual(f, "the reason for a second estimate", f.check(request).Reason, limiter.OverLimit)
		f.settle(limiter.Settlement{Ticket: d.Ticket, Units: newTokens(40)})
		f.expectRemaining("tokens", 960)
	})
}

func TestUnits_InvalidAmountsNameTheirField(t *testing.T) {
	inProcess.run(t, limiter.Config{}, func(f *fixture) {
		for _, test := range []struct {
			units limiter.Units
			field string
		}{
			{newTokens(-1), "units.tokens"},
			{newTokens(rule.MaxLimit + 1), "units.tokens"},
			{append(newTokens(1), newTokens(2)...), "units.tokens"},
			{limiter.Units{{Name: "Tokens"}}, "units"},
			{make(limiter.Units, rule.MaxUnits+1), "units"},
		} {
			_, checkErr := f.workers[0].Check(background, newUnitsRequest(test.units))
			_, settleErr := f.workers[0].Settle(background, limiter.Settlement{Units: test.units})
			for _, err := range []error{checkErr, settleErr} {
				if invalid, ok := errors.AsType[*limiter.RequestError](err); !ok || invalid.Field != test.field {
					t.Errorf("error for %v = %v, expected one for %s", test.units, err, test.field)
				}
			}
		}
	})
}

func TestCount_RefundsOtherStatuses(t *testing.T) {
	forEachRateAlgorithm(t, func(f *fixture, algorithm rule.Algorithm) {
		r := newKeyRule(algorithm, 4, "1d")
		r.Count = &rule.Count{Status: []rule.StatusPattern{"401", "5xx"}}
		f.setRules(r)
		for _, step := range []struct {
			status    int
			remaining int64
		}{{200, 4}, {401, 3}, {403, 3}, {503, 2}, {0, 1}, {302, 1}} {
			d := f.expectAllowed(limiter.Request{Key: "alice"})
			expectEqual(f, "NeedsStatus", d.NeedsStatus, true)
			f.settle(limiter.Settlement{Ticket: d.Ticket, Status: step.status})
			f.expectRemaining(r.ID, step.remaining)
		}
		expectEqual(f, "parallel admissions", len(f.checkConcurrently(50, limiter.Request{Key: "alice"})), 1)
	})
}
