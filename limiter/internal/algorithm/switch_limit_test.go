package algorithm

import (
	"math"
	"testing"

	"pgregory.net/rapid"
)

func newLimit(kind Kind, amount float64, window Micros) Limit {
	return Limit{Kind: kind, Amount: amount, Capacity: amount, MaxDebt: 10 * amount, Window: window}
}

func TestSwitchLimit_Sequences(t *testing.T) {
	type step struct {
		limit           Limit
		at, changedAt   Micros
		expectedBalance float64
	}
	bucket := func(amount float64) Limit { return newLimit(Bucket, amount, 100*Second) }
	for _, test := range []struct {
		name  string
		limit Limit
		state State
		steps []step
	}{
		{"each limit refills at its own rate", bucket(200), State{Used: 200}, []step{
			{limit: bucket(10)},
			{limit: bucket(200), at: 10 * Second, expectedBalance: 20},
			{limit: bucket(10), at: 20 * Second, expectedBalance: 2},
		}},
		{"debt is retained", bucket(200), State{Used: 200, Debt: 500}, []step{
			{limit: bucket(10), expectedBalance: -9},
			{limit: bucket(200), expectedBalance: -500},
		}},
		{"a third limit inherits", bucket(200), State{Used: 200}, []step{
			{limit: bucket(10)},
			{limit: bucket(50)},
			{limit: bucket(300), expectedBalance: 100},
		}},
		{"the new rate applies from changedAt", bucket(100), State{Used: 100}, []step{
			{limit: bucket(200), at: 20 * Second, changedAt: 10 * Second, expectedBalance: 200 - 100 + 10 + 20},
		}},
		{"an unknown changedAt takes the faster rate", bucket(100), State{Used: 20, At: Second}, []step{
			{limit: bucket(50), at: 11 * Second, expectedBalance: 50 - 20 + 10},
		}},
		{"a sliding window's previous count carries over", newLimit(SlidingWindow, 100, 10*Second), State{Used: 10, Previous: 40, At: 5 * Second}, []step{
			{limit: bucket(100), at: 5 * Second, expectedBalance: 100 - 10 - 20},
		}},
		{"a raise turns debt into usage", newLimit(FixedWindow, 20, 10*Second), State{Used: 20, Debt: 30}, []step{
			{limit: newLimit(FixedWindow, 55, 10*Second), expectedBalance: 5},
			{limit: newLimit(FixedWindow, 20, 10*Second), at: 10 * Second, expectedBalance: 20},
		}},
	} {
		var retained Retained
		for i, step := range test.steps {
			SwitchLimit(&test.limit, &step.limit, &test.state, &retained, step.changedAt, step.at)
			test.limit = step.limit
			if balance := test.limit.Balance(&test.state); math.Abs(balance-step.expectedBalance) > tolerance {
				t.Errorf("%s, step %d: Balance = %v, expected %v", test.name, i+1, balance, step.expectedBalance)
			}
		}
	}
}

func TestSwitchLimit_SmallerLimitAndBack(t *testing.T) {
	kinds := rapid.SampledFrom([]Kind{Bucket, FixedWindow, SlidingWindow})
	rapid.Check(t, func(t *rapid.T) {
		larger := newLimit(kinds.Draw(t, "kind"), float64(rapid.IntRange(51, 1000).Draw(t, "larger amount")), 10*Second)
		smaller := newLimit(kinds.Draw(t, "new kind"), float64(rapid.IntRange(1, 50).Draw(t, "smaller amount")), 10*Second)
		state := State{At: Micros(rapid.Int64Range(0, int64(larger.Window)).Draw(t, "at"))}
		larger.Charge(&state, float64(rapid.IntRange(1, 5000).Draw(t, "cost")))
		unswitched := state

		var retained Retained
		SwitchLimit(&larger, &smaller, &state, &retained, state.At, state.At)
		if wait := smaller.TimeUntilAvailable(state, 1); wait > smaller.Window {
			t.Fatalf("wait under the smaller limit = %d, expected at most %d", wait, smaller.Window)
		}
		SwitchLimit(&smaller, &larger, &state, &retained, state.At, state.At)
		if state != unswitched {
			t.Fatalf("state after switching back = %+v, expected %+v", state, unswitched)
		}
	})
}
