package limiter_test

import (
	"testing"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

// spendAndEdit admits checkCount checks under a rule of 40 a day with counts[0] subcounters, and then edits it to each
// of the other counts.
func (f *fixture) spendAndEdit(checkCount int, counts ...int) (ruleID string) {
	r := newKeyRule(rule.FixedWindow, 40, "1d")
	for i, count := range counts {
		r.Subcounters = count
		f.setRules(r)
		if i == 0 {
			f.expectAdmitted(checkCount, checkCount, alice)
		}
	}
	return r.ID
}

// peekAndWait starts the rebalancing of alice's counter, and waits until it has ended.
func (f *fixture) peekAndWait() {
	f.check(limiter.Request{Key: alice.Key, Peek: true})
	time.Sleep(time.Second)
}

func TestRebalance_KeepsUsage(t *testing.T) {
	for name, counts := range map[string][]int{"more": {1, 8}, "fewer": {8, 3}, "two edits without a check": {8, 4, 1}, "rollback": {4, 1, 4}} {
		t.Run(name, func(t *testing.T) {
			cluster.run(t, limiter.Config{}, func(f *fixture) {
				f.spendAndEdit(29, counts...)
				f.peekAndWait()
				f.expectAdmitted(11, 40, alice)
			})
		})
	}
}

func TestRebalance_ResetClearsPreviousSubcounters(t *testing.T) {
	cluster.run(t, limiter.Config{}, func(f *fixture) {
		ruleID := f.spendAndEdit(40, 4, 1)
		for _, worker := range f.workers {
			if err := worker.Reset(background, ruleID, alice); err != nil {
				f.Fatal(err)
			}
		}
		f.peekAndWait()
		f.expectAdmitted(40, 50, alice)
	})
}

func TestRebalance_CompletesAfterOutage(t *testing.T) {
	cluster.run(t, limiter.Config{}, func(f *fixture) {
		f.spendAndEdit(29, 4, 1)
		f.store.isDown.Store(true)
		for range f.workers {
			f.peekAndWait()
		}
		f.store.isDown.Store(false)
		time.Sleep(5 * time.Second)
		f.expectAdmitted(11, 40, alice)
	})
}
