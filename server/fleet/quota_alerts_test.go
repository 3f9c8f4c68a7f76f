package fleet

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

func newMonthlyQuota() rule.Rule {
	return rule.Rule{ID: "plan", Scope: rule.ScopeTenant, Algorithm: rule.FixedWindow, Limit: 1000, Window: "366d"}
}

func newModelQuota() rule.Rule {
	quota := newMonthlyQuota()
	quota.Per = []string{"tenant", "model"}
	return quota
}

func newModelRequest(modelName string, cost int64) limiter.Request {
	return limiter.Request{Tenant: "acme", Cost: cost, Attributes: []limiter.Attribute{{Name: "model", Value: modelName}}}
}

func (s *testServer) listFiringQuotas() (subjects []string) {
	for _, alert := range s.listAlerts() {
		if alert.Kind == model.AlertQuota && alert.Resolved.IsZero() {
			subjects = append(subjects, alert.Subject)
		}
	}
	slices.Sort(subjects)
	return subjects
}

// waitForFiringQuotas waits until exactly the expected subjects, in ascending order, are firing.
func (s *testServer) waitForFiringQuotas(expected ...string) {
	s.t.Helper()
	testenv.WaitUntil(s.t, fmt.Sprintf("the firing quota alerts are %q", expected), func() bool { return slices.Equal(s.listFiringQuotas(), expected) })
}

// forEachStore runs test with two workers that share a Redis, and with one in-process worker in both roles.
func forEachStore(t *testing.T, quota rule.Rule, test func(t *testing.T, s *testServer, first, second *testWorker)) {
	t.Run("InProcess", func(t *testing.T) {
		t.Parallel()
		s := startServer(t, openSQLite(t), quota)
		w := s.startWorker()
		test(t, s, w, w)
	})
	t.Run("Redis", func(t *testing.T) {
		t.Parallel()
		redisURL := testenv.StartRedis(t).URL
		s := startServer(t, openSQLite(t), quota)
		test(t, s, s.startRedisWorker("", redisURL), s.startRedisWorker("", redisURL))
	})
}

func TestQuotaAlert_FiresOnSettledCost(t *testing.T) {
	markSlow(t)
	for _, algorithm := range []rule.Algorithm{rule.FixedWindow, rule.SlidingWindow, rule.TokenBucket, rule.SlidingLog} {
		t.Run(string(algorithm), func(t *testing.T) {
			t.Parallel()
			quota := newMonthlyQuota()
			quota.Algorithm = algorithm
			forEachStore(t, quota, func(t *testing.T, s *testServer, checker, settler *testWorker) {
				decision := must(checker.Check(t.Context(), limiter.Request{Tenant: "acme", WantTicket: true}))
				must(settler.Settle(t.Context(), limiter.Settlement{Ticket: decision.Ticket, Cost: new(int64(990))}))
				s.waitForFiringQuotas("plan / acme")
				expectContains(t, s.listAlerts()[0].Message, "has used 99% of its quota of 1000")
			})
		})
	}
}

func TestQuotaAlert_FiresPerTenantAndModel(t *testing.T) {
	markSlow(t)
	forEachStore(t, newModelQuota(), func(t *testing.T, s *testServer, checker, settler *testWorker) {
		checker.check(1, newModelRequest("small", 600))
		checker.check(1, newModelRequest("large", 990))
		request := newModelRequest("medium", 1)
		request.WantTicket = true
		decision := must(checker.Check(t.Context(), request))
		s.waitForFiringQuotas("plan / acme / large")
		must(settler.Settle(t.Context(), limiter.Settlement{Ticket: decision.Ticket, Cost: new(int64(990))}))
		s.waitForFiringQuotas("plan / acme / large", "plan / acme / medium")
	})
}

// One check per tenant within a second is far more than the decision samples hold.
func TestQuotaAlert_FiresForEveryTenantInGroupedNotifications(t *testing.T) {
	markSlow(t)
	const tenantCount = 2000
	s := startServer(t, openSQLite(t), newMonthlyQuota())
	webhook := s.startWebhook(30)
	w := s.startWorker()
	for i := range tenantCount {
		w.check(1, limiter.Request{Tenant: fmt.Sprint("tenant-", i), Cost: 990})
	}
	expectNotified := func(status string) {
		var subjects []string
		notificationCount := 0
		testenv.WaitUntil(t, "every tenant is notified as "+status, func() bool {
			subjects = nil
			notificationCount = 0
			for _, body := range webhook.listBodies() {
				if body.Status == status {
					notificationCount++
					subjects = append(subjects, body.Subjects...)
					if body.Subject != "" {
						subjects = append(subjects, body.Subject)
					}
				}
			}
			return len(subjects) >= tenantCount
		})
		expectEqual(t, status+" subject count", len(subjects), tenantCount)
		expectEqual(t, status+" distinct subject count", len(slices.Compact(slices.Sorted(slices.Values(subjects)))), tenantCount)
		if notificationCount > 20 {
			t.Errorf("%s notification count = %d, expected at most 20", status, notificationCount)
		}
	}
	expectNotified("firing")
	raised := newMonthlyQuota()
	raised.Limit = 5000
	s.publish(raised)
	expectNotified("resolved")
}

// The tenant sends nothing after the cause is gone. A second tenant shows that only the right alert resolves.
func TestQuotaAlert_ResolvesWhenCauseIsGone(t *testing.T) {
	markSlow(t)
	request := newModelRequest("large", 950)
	request.Tier = "free"
	publishEdit := func(edit func(*rule.Rule)) func(*testServer, *testWorker, string) {
		return func(s *testServer, _ *testWorker, _ string) {
			quota := newModelQuota()
			edit(&quota)
			s.publish(quota)
		}
	}
	for name, c := range map[string]struct {
		removeCause      func(s *testServer, w *testWorker, ticket string)
		resolvesEveryone bool
	}{
		"LimitRaised": {publishEdit(func(r *rule.Rule) { r.Limit = 5000 }), true},
		"RuleOff":     {publishEdit(func(r *rule.Rule) { r.Action = rule.Off }), true},
		"RuleDeleted": {func(s *testServer, _ *testWorker, _ string) { s.publish() }, true},
		"Override": {publishEdit(func(r *rule.Rule) {
			r.Overrides = []rule.Override{{Match: rule.Match{"tenant": {"acme"}}, Limit: 5000}}
		}), false},
		"Exception": {publishEdit(func(r *rule.Rule) { r.Except = []rule.Match{{"tier": {"free"}}} }), false},
		"Reset":     {func(s *testServer, _ *testWorker, _ string) { must(s.hub.Load().Reset(s.t.Context(), "plan", request)) }, false},
		"Refund": {func(s *testServer, w *testWorker, _ string) {
			testenv.RequireNoError(s.t, w.Refund(s.t.Context(), request))
		}, false},
		"SettledLower": {func(s *testServer, w *testWorker, ticket string) {
			must(w.Settle(s.t.Context(), limiter.Settlement{Ticket: ticket, Cost: new(int64(10))}))
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			forEachStore(t, newModelQuota(), func(t *testing.T, s *testServer, first, second *testWorker) {
				ticketed := request
				ticketed.WantTicket = true
				ticket := must(first.Check(t.Context(), ticketed)).Ticket
				other := newModelRequest("large", 950)
				other.Tenant = "initech"
				first.check(1, other)
				s.waitForFiringQuotas("plan / acme / large", "plan / initech / large")
				c.removeCause(s, second, ticket)
				if c.resolvesEveryone {
					s.waitForFiringQuotas()
					return
				}
				s.waitForFiringQuotas("plan / initech / large")
				// By the time that a later alert fires, the resolved one has had a round in which to fire again.
				other.Tenant = "umbrella"
				first.check(1, other)
				s.waitForFiringQuotas("plan / initech / large", "plan / umbrella / large")
				expectEqual(t, "alert count", len(s.listAlerts()), 3)
			})
		})
	}
}

func TestQuotaAlert_ResolvesWhenPeriodEnds(t *testing.T) {
	markSlow(t)
	db := openSQLite(t)
	s := startServer(t, db, newMonthlyQuota())
	s.startWorker().check(1, limiter.Request{Tenant: "acme", Cost: 950})
	s.waitForFiringQuotas("plan / acme")
	s.stop()
	periodEnd := time.Unix(must(db.ListOpenAlerts(t.Context()))[0].ExpiresAt, 0)
	expectEqual(t, "the period's end modulo its length", periodEnd.Unix()%(366*24*3600), 0)
	evaluator := s.hub.Load().evaluator
	testenv.RequireNoError(t, evaluator.RunRound(t.Context(), periodEnd.Add(-time.Second)))
	expectEqual(t, "firing before the end", s.listFiringQuotas(), []string{"plan / acme"})
	testenv.RequireNoError(t, evaluator.RunRound(t.Context(), periodEnd))
	expectEqual(t, "firing at the end", s.listFiringQuotas(), nil)
}

// The lease holder has no worker of its own, so it queries the balance through the log.
func TestQuotaAlert_ResolvesThroughAnotherServer(t *testing.T) {
	markSlow(t)
	db := openSQLite(t)
	leaseHolder := startServer(t, db, newMonthlyQuota())
	now := time.Now().Unix()
	testenv.WaitUntil(t, "the first server holds the lease", func() bool { return !must(db.AcquireAlertLease(t.Context(), "test", now, 0)) })
	other := startServer(t, db, newMonthlyQuota())
	other.startWorker().check(1, limiter.Request{Tenant: "acme", Cost: 950})
	leaseHolder.waitForFiringQuotas("plan / acme")
	raised := newMonthlyQuota()
	raised.Limit = 5000
	leaseHolder.publish(raised)
	other.publish(raised)
	leaseHolder.waitForFiringQuotas()
}

func TestQuotaAlert_WithoutStoredStateResolves(t *testing.T) {
	markSlow(t)
	db := openSQLite(t)
	now := time.Now().Unix()
	stateless := &store.Alert{Kind: model.AlertQuota, Subject: "plan / acme", FiredAt: now - 60, ExpiresAt: now + 3600, ProcessedCount: 1}
	testenv.RequireNoError(t, db.SaveAlerts(t.Context(), []*store.Alert{stateless}))
	s := startServer(t, db, newMonthlyQuota())
	expectEqual(t, "firing without a worker", s.listFiringQuotas(), []string{"plan / acme"})
	s.startWorker()
	s.waitForFiringQuotas()
}

// Workers of the first release send only samples, and cannot report a balance.
func TestQuotaAlert_FollowsSamplesOfEarlierWorkers(t *testing.T) {
	markSlow(t)
	s := startServer(t, openSQLite(t), newMonthlyQuota())
	w := s.connectScripted("earlier", time.Now())
	sendRemaining := func(remaining int64) {
		w.sendSamples(protocol.Sample{
			At: time.Now(), Rule: "plan", Outcome: protocol.Allowed, Request: acme, Subject: "acme", Counter: 7, Limit: 1000, Remaining: remaining, Quota: true,
		})
	}
	sendRemaining(50)
	s.waitForFiringQuotas("plan / acme")
	sendRemaining(999)
	s.waitForFiringQuotas()
}
