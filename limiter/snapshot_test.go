package limiter_test

import (
	"bytes"
	"os"
	"testing"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

const releasedSnapshotPath = "testdata/counters-v1.gob"

func newSnapshotRules() (rules []rule.Rule) {
	for _, algorithm := range append(rateAlgorithms, rule.Concurrency) {
		r := newKeyRule(algorithm, 5, "1d")
		if algorithm == rule.FixedWindow {
			r.Window = "month"
		}
		r.ID = string(algorithm)
		r.Match = rule.Match{"tier": {string(algorithm)}}
		rules = append(rules, r)
	}
	return rules
}

func TestLoadCounters_RestoresSavedAndReleasedData(t *testing.T) {
	var saved bytes.Buffer
	var settled, open string
	inProcess.run(t, limiter.Config{}, func(f *fixture) {
		f.setRules(newSnapshotRules()...)
		for _, r := range newSnapshotRules() {
			f.expectAdmitted(3, 3, limiter.Request{Key: "alice", Tier: r.ID})
		}
		bob := limiter.Request{Key: "bob", Tier: "fixed_window", WantTicket: true}
		settled = f.expectAllowed(bob).Ticket
		open = f.expectAllowed(bob).Ticket
		f.settle(limiter.Settlement{Ticket: settled, Status: 503})
		expectEqual(f, "error", f.nextWorker().SaveCounters(&saved), nil)
	})
	released, err := os.ReadFile(releasedSnapshotPath)
	if err != nil {
		t.Fatal(err)
	}
	for i, data := range [][]byte{saved.Bytes(), released} {
		inProcess.run(t, limiter.Config{MaxKeys: 100_000}, func(f *fixture) {
			time.Sleep(time.Minute)
			expectEqual(f, "error", f.nextWorker().LoadCounters(bytes.NewReader(data)), nil)
			f.setRules(newSnapshotRules()...)
			for _, r := range newSnapshotRules() {
				f.expectAdmitted(2, 5, limiter.Request{Key: "alice", Tier: r.ID})
			}
			if i == 0 {
				expectEqual(f, "counted", [2]bool{f.settle(limiter.Settlement{Ticket: settled}), f.settle(limiter.Settlement{Ticket: open})}, [2]bool{false, true})
			}
		})
	}
	for _, length := range []int{0, len(released) / 2, len(released) - 1} {
		inProcess.run(t, limiter.Config{}, func(f *fixture) {
			if f.nextWorker().LoadCounters(bytes.NewReader(released[:length])) == nil {
				f.Fatalf("LoadCounters of a file truncated to %d bytes = nil, expected an error", length)
			}
		})
	}
}

func TestLoadCounters_DowntimeRefills(t *testing.T) {
	var saved bytes.Buffer
	inProcess.run(t, limiter.Config{}, func(f *fixture) {
		f.setRules(newKeyRule(rule.TokenBucket, 10, "10m"))
		f.expectAdmitted(10, 10, alice)
		expectEqual(f, "error", f.nextWorker().SaveCounters(&saved), nil)
	})
	inProcess.run(t, limiter.Config{}, func(f *fixture) {
		f.setDate("2027-01-04T00:03:01Z")
		expectEqual(f, "error", f.nextWorker().LoadCounters(&saved), nil)
		f.setRules(newKeyRule(rule.TokenBucket, 10, "10m"))
		f.expectAdmitted(3, 10, alice)
	})
}
