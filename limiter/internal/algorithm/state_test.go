package algorithm

import (
	"math"
	"testing"

	"pgregory.net/rapid"
)

// checkRandomHistory tests the invariants of a counter of any size, through overshoot and refunds.
func checkRandomHistory(t *rapid.T) {
	amount := float64(rapid.Int64Range(1, 1e9).Draw(t, "amount"))
	l := Limit{
		Kind: rapid.SampledFrom([]Kind{Bucket, FixedWindow, SlidingWindow}).Draw(t, "kind"), Amount: amount, Capacity: amount, MaxDebt: 10 * amount,
		Window: Micros(rapid.Int64Range(1, 366*86_400_000).Draw(t, "milliseconds")) * Millisecond,
	}
	if l.Kind == Bucket {
		l.Capacity = math.Ceil(amount * rapid.Float64Range(0.001, 3).Draw(t, "burst"))
	}
	drawUpTo := func(maximum float64, name string) float64 {
		return math.Ceil(maximum * rapid.Float64Range(0, 1).Draw(t, name))
	}
	s := State{At: 1_800_000_000 * Second}
	for range rapid.IntRange(1, 12).Draw(t, "steps") {
		earlier := s.At
		before := l.Balance(&s)
		l.Advance(&s, s.At+Micros(drawUpTo(1.5*float64(l.Window), "pause")))
		if l.Balance(&s) < before-1e-12*amount {
			t.Fatalf("Balance after Advance = %v, expected at least %v", l.Balance(&s), before)
		}
		unchanged := s
		l.Advance(&s, earlier)
		if s != unchanged {
			t.Fatalf("state after Advance to an earlier time = %+v, expected %+v", s, unchanged)
		}
		l.Adjust(&s, drawUpTo(2*l.Capacity, "charge")-drawUpTo(l.Capacity, "refund"), earlier)
		if balance := l.Balance(&s); !(balance <= l.Capacity) || s.Debt > l.MaxDebt {
			t.Fatalf("Balance = %v and Debt = %v, expected at most %v and %v", balance, s.Debt, l.Capacity, l.MaxDebt)
		}
		checkWait(t, &l, s, max(drawUpTo(l.Capacity, "cost"), 1))
	}
}

// checkWait expects cost to fit after TimeUntilAvailable, and not a millisecond earlier.
func checkWait(t *rapid.T, l *Limit, s State, cost float64) {
	wait := l.TimeUntilAvailable(s, cost)
	rounding := 1e-14 * l.MaxDebt
	if wait >= Micros(maxWait) {
		return
	}
	early, late := s, s
	l.Advance(&early, s.At+wait-Millisecond)
	l.Advance(&late, s.At+wait)
	if !Fits(cost-rounding, l.Balance(&late)) || wait > Millisecond && l.Balance(&early) > cost+rounding {
		t.Fatalf("%+v under %+v: Balance = %v a millisecond before the wait of %d ends and %v after it, expected it to cross %v",
			s, l, l.Balance(&early), wait, l.Balance(&late), cost)
	}
}

func TestState_RandomHistory(t *testing.T) { rapid.Check(t, checkRandomHistory) }

func FuzzArithmetic(f *testing.F) { f.Fuzz(rapid.MakeFuzz(checkRandomHistory)) }
