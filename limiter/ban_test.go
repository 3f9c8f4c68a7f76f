package limiter_test

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

func newBanningRule(algorithm rule.Algorithm, window rule.Window) rule.Rule {
	r := newKeyRule(algorithm, 2, window)
	r.Ban = &rule.Ban{Durations: []rule.Window{"5m", "1h"}, ResetAfter: "1d"}
	return r
}

// expectBan exceeds the limit, and expects that to start a ban with a wait of retryAfter seconds.
func (f *fixture) expectBan(retryAfter int64) {
	f.Helper()
	f.expectAdmitted(2, 2, newCostRequest(1))
	f.expectRefused(newCostRequest(1), limiter.OverLimit, retryAfter)
	f.expectRefused(newCostRequest(1), limiter.Banned, retryAfter)
}

func TestBan_DurationsGrowUntilResetAfter(t *testing.T) {
	for _, algorithm := range rateAlgorithms {
		t.Run(string(algorithm), func(t *testing.T) {
			inProcess.run(t, limiter.Config{}, func(f *fixture) {
				f.setRules(newBanningRule(algorithm, "1m"))
				f.expectBan(300)
				f.expectAllowed(limiter.Request{Key: "bob"})
				time.Sleep(299 * time.Second)
				f.expectRefused(newCostRequest(1), limiter.Banned, 1)
				time.Sleep(time.Second)
				f.expectBan(3600)
				time.Sleep(time.Hour)
				f.expectBan(3600)
				f.setDate("2027-01-05T02:06:00Z")
				time.Sleep(2 * time.Minute)
				f.expectBan(300)
			})
		})
	}
}

func TestBan_RetryAfterCoversTheCounter(t *testing.T) {
	inProcess.run(t, limiter.Config{}, func(f *fixture) {
		f.setRules(newBanningRule(rule.SlidingLog, "10m"))
		f.expectBan(600)
		time.Sleep(10 * time.Minute)
		f.expectAllowed(newCostRequest(1))
	})
}

func TestBan_PeekStartsNone(t *testing.T) {
	inProcess.run(t, limiter.Config{}, func(f *fixture) {
		f.setRules(newBanningRule(rule.SlidingLog, "1m"))
		f.expectAdmitted(2, 2, newCostRequest(1))
		f.expectRefused(limiter.Request{Key: "alice", Peek: true}, limiter.OverLimit, 60)
		expectEqual(f, "the number of bans", len(f.workers[0].ListBans(limiter.BanQuery{})), 0)
	})
}

func TestBan_RefusesWithoutTheStore(t *testing.T) {
	backend{"strict", 1, rule.Strict, false}.run(t, limiter.Config{}, func(f *fixture) {
		f.setRules(newBanningRule(rule.SlidingLog, "1m"))
		f.expectBan(300)
		time.Sleep(2 * time.Minute)
		f.store.isDown.Store(true)
		startedAt := time.Now()
		d := f.expectRefused(newCostRequest(1), limiter.Banned, 180)
		expectEqual(f, "Degraded", d.Degraded, false)
		expectEqual(f, "the duration of the check", time.Since(startedAt), 0)
	})
}

func TestLiftBan_ResetsTheCounterAndTheLevel(t *testing.T) {
	inProcess.run(t, limiter.Config{}, func(f *fixture) {
		l := f.workers[0]
		f.setRules(newBanningRule(rule.SlidingLog, "1m"))
		f.expectBan(300)
		ban := l.ListBans(limiter.BanQuery{})[0]
		expectEqual(f, "Subject", ban.Subject, "key="+secret.Fingerprint("alice"))
		expectEqual(f, "the error of LiftBan", l.LiftBan(background, ban.ID), nil)
		expectEqual(f, "a second LiftBan is ErrUnknownBan", errors.Is(l.LiftBan(background, ban.ID), limiter.ErrUnknownBan), true)
		f.expectBan(300)
	})
}

func TestBan_ShadowRuleOnlyLists(t *testing.T) {
	inProcess.run(t, limiter.Config{}, func(f *fixture) {
		r := newBanningRule(rule.SlidingLog, "1m")
		r.Action = rule.Shadow
		f.setRules(r)
		f.expectAdmitted(5, 5, newCostRequest(1))
		if bans := f.workers[0].ListBans(limiter.BanQuery{}); len(bans) != 1 || !bans[0].Shadow {
			t.Fatalf("bans = %+v, expected one in shadow", bans)
		}
		time.Sleep(time.Minute)
		r.Action = rule.Reject
		f.setRules(r)
		expectEqual(f, "the number of bans once enforced", len(f.workers[0].ListBans(limiter.BanQuery{})), 0)
		f.expectBan(300)
	})
}

func TestBan_SurvivesSaveAndLoad(t *testing.T) {
	inProcess.run(t, limiter.Config{}, func(f *fixture) {
		r := newBanningRule(rule.SlidingLog, "1m")
		f.setRules(r)
		f.expectBan(300)
		var saved bytes.Buffer
		expectEqual(f, "the error of SaveCounters", f.workers[0].SaveCounters(&saved), nil)
		restarted := limiter.New(limiter.Config{Secret: secret, WallClock: f.now, MaxKeys: 4096})
		defer func() { _ = restarted.Close(background) }()
		expectEqual(f, "the error of LoadCounters", restarted.LoadCounters(&saved), nil)
		f.workers = []*limiter.Limiter{restarted}
		f.setRules(r)
		f.expectRefused(newCostRequest(1), limiter.Banned, 300)
		time.Sleep(5 * time.Minute)
		f.expectBan(3600)
	})
}

func TestListBans_PagesAndFilters(t *testing.T) {
	inProcess.run(t, limiter.Config{}, func(f *fixture) {
		r := newBanningRule(rule.SlidingLog, "1m")
		r.Scope = rule.ScopeIP
		f.setRules(r)
		for _, ip := range []string{"192.0.2.1", "192.0.2.2", "2001:db8::1"} {
			f.expectAdmitted(2, 3, limiter.Request{IP: ip})
			time.Sleep(time.Second)
		}
		l := f.workers[0]
		first := l.ListBans(limiter.BanQuery{Limit: 2})
		second := l.ListBans(limiter.BanQuery{Limit: 2, Before: first[1].Cursor()})
		expectEqual(f, "the newest subject", first[0].Subject, "ip=2001:db8::/64")
		expectEqual(f, "the length of the second page", len(second), 1)
		expectEqual(f, "the oldest subject", second[0].Subject, "ip=192.0.2.1")
		expectEqual(f, "the matches of a search", len(l.ListBans(limiter.BanQuery{Search: "DB8"})), 1)
		expectEqual(f, "the bans of another rule", len(l.ListBans(limiter.BanQuery{Rule: "other"})), 0)
	})
}
