package limiter_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/directory"
	"github.com/weir-limiter/weir/limiter/identity"
	"github.com/weir-limiter/weir/rule"
)

var (
	monthlyRule = rule.Rule{
		ID: "monthly", Scope: rule.ScopeTenant, Algorithm: rule.FixedWindow, Window: rule.BillingMonth,
		Limit: 10, Tiers: map[string]rule.TierLimit{"pro": {Limit: 30}},
	}
	acmeRequest = limiter.Request{Key: "acme-key"}
)

// setDirectory gives every worker one directory with tenants, each of which has the key ID-key.
func (f *fixture) setDirectory(tenants ...directory.Tenant) *directory.Directory {
	d := directory.New(rule.NewSecret())
	records := directory.Records{Tenants: tenants}
	for _, tenant := range tenants {
		records.Keys = append(records.Keys, directory.NewKey{Key: tenant.ID + "-key", Tenant: tenant.ID})
	}
	if err := d.Add(records); err != nil {
		f.Fatal(err)
	}
	for _, worker := range f.workers {
		worker.SetDirectory(d)
	}
	return d
}

func (f *fixture) getTenantQuotas(tenant string) []limiter.Quota {
	quotas, err := f.nextWorker().GetTenantQuotas(context.Background(), tenant, "")
	if err != nil {
		f.Fatal(err)
	}
	return quotas
}

func TestTiers_PlanChangeKeepsUsage(t *testing.T) {
	forEachRateAlgorithm(t, func(f *fixture, algorithm rule.Algorithm) {
		plan := newKeyRule(algorithm, 10, "1d")
		plan.Tiers = map[string]rule.TierLimit{"pro": {Limit: 30}, "suspended": {}}
		plan.Overrides = []rule.Override{{Match: rule.Match{"tenant": {"special"}}, Limit: 3}}
		f.setRules(plan)
		d := f.setDirectory(directory.Tenant{ID: "acme"}, directory.Tenant{ID: "special", Tier: "pro"})
		for _, step := range []struct {
			tier     string
			admitted int
		}{{"free", 10}, {"suspended", 0}, {"pro", 20}, {"free", 0}, {"pro", 0}} {
			d.Apply(&directory.Changes{Tenants: []directory.Tenant{{ID: "acme", Tier: step.tier}}})
			f.expectAdmitted(step.admitted, 40, acmeRequest)
		}
		f.expectAdmitted(3, 40, limiter.Request{Key: "special-key"})
	})
}

func TestBillingMonth_ResetsAtEachTenantsAnchor(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.setDate("2031-02-27T23:00:00Z")
		f.setRules(monthlyRule)
		f.setDirectory(directory.Tenant{ID: "acme", BillingAnchor: "2030-12-31"}, directory.Tenant{ID: "beta"})
		betaRequest := limiter.Request{Key: "beta-key"}
		f.expectAdmitted(10, 12, acmeRequest)
		f.expectAdmitted(10, 12, betaRequest)
		f.expectRefused(acmeRequest, limiter.OverLimit, 3600)
		f.setDate("2031-02-28T00:00:00Z")
		f.expectAdmitted(10, 12, acmeRequest)
		f.expectAdmitted(0, 2, betaRequest)
		f.setDate("2031-03-01T00:00:00Z")
		f.expectAdmitted(10, 12, betaRequest)
		f.expectRefused(acmeRequest, limiter.OverLimit, 30*24*3600)
	})
}

func TestBillingMonth_AnchorChangeKeepsUsageUntilNextAnchor(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.setDate("2031-03-20T00:00:00Z")
		f.setRules(monthlyRule)
		d := f.setDirectory(directory.Tenant{ID: "acme", BillingAnchor: "2031-01-17"})
		f.expectAdmitted(6, 6, acmeRequest)
		d.Apply(&directory.Changes{Tenants: []directory.Tenant{{ID: "acme", BillingAnchor: "2031-01-21"}}})
		f.expectAdmitted(4, 12, acmeRequest)
		f.expectRefused(acmeRequest, limiter.OverLimit, 24*3600)
		f.setDate("2031-03-21T00:00:00Z")
		f.expectAdmitted(10, 12, acmeRequest)
		f.setDate("2031-04-18T00:00:00Z") // past the old anchor
		f.expectAdmitted(0, 2, acmeRequest)
	})
}

func TestBillingMonth_SettlementUsesTenantsPeriod(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.setDate("2031-03-31T23:59:00Z")
		f.setRules(monthlyRule)
		f.setDirectory(directory.Tenant{ID: "acme", BillingAnchor: "2031-01-17"})
		decision := f.expectAllowed(limiter.Request{Key: "acme-key", WantTicket: true})
		time.Sleep(2 * time.Minute)
		f.settle(limiter.Settlement{Ticket: decision.Ticket, Cost: new(int64(7))})
		time.Sleep(time.Second)
		f.expectAdmitted(3, 12, acmeRequest)
	})
}

func TestDirectory_UnknownExpiredAndDeletedKeysHaveNoTenant(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.setRules(rule.Rule{ID: "anonymous", Scope: rule.ScopeIP, Match: rule.Match{"tenant": {""}}, Window: "1h"})
		d := f.setDirectory(directory.Tenant{ID: "acme"})
		if err := d.Add(directory.Records{Keys: []directory.NewKey{{Key: "trial", Tenant: "acme", Expires: f.now().Add(time.Minute)}}}); err != nil {
			f.Fatal(err)
		}
		expectAllowed := func(key string, expected bool) {
			expectEqual(f, "Allowed of "+key, f.check(limiter.Request{Key: key, IP: "192.0.2.1"}).Allowed, expected)
		}
		expectAllowed("invented", false)
		expectAllowed("trial", true)
		expectAllowed("acme-key", true)
		time.Sleep(2 * time.Minute)
		d.Apply(&directory.Changes{DeletedKeys: []directory.KeyID{d.ComputeKeyID("acme-key")}})
		expectAllowed("trial", false)
		expectAllowed("acme-key", false)
	})
}

func TestDirectory_OutranksOnlyClientControlledValues(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		plan := monthlyRule
		plan.Overrides = []rule.Override{{Match: rule.Match{"segment": {"vip"}}, Limit: 99}}
		f.setRules(plan)
		f.setDirectory(directory.Tenant{ID: "acme", Attributes: map[string]string{"segment": "smb"}},
			directory.Tenant{ID: "big", Tier: "pro"}, directory.Tenant{ID: "star", Attributes: map[string]string{"segment": "vip"}})
		header := identity.ClientHeader("X-Value")
		clientSources := &identity.Config{Tenant: header, Tier: header, Attributes: map[string]identity.Source{"segment": header}}
		for _, testCase := range []struct {
			request      limiter.Request
			trustedLimit int64
		}{
			{limiter.Request{Key: "acme-key", Tenant: "big"}, 30},
			{limiter.Request{Key: "acme-key", Tier: "pro"}, 30},
			{limiter.Request{Key: "acme-key", Attributes: []limiter.Attribute{{Name: "segment", Value: "vip"}}}, 99},
		} {
			expectEqual(f, "trusted Limit", f.check(testCase.request).Limit, testCase.trustedLimit)
			testCase.request.Provenance = clientSources
			expectEqual(f, "client-controlled Limit", f.check(testCase.request).Limit, 10)
		}
		expectEqual(f, "Limit by the tenant's attribute", f.check(limiter.Request{Key: "star-key"}).Limit, 99)
	})
}

func TestDirectory_TwoKeysChargeEachTenantOnce(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.setRules(monthlyRule)
		f.setDirectory(directory.Tenant{ID: "acme"}, directory.Tenant{ID: "big", Tier: "pro"})
		f.expectAdmitted(4, 4, limiter.Request{Key: "invented", SecondKey: "acme-key"})
		f.expectAdmitted(6, 12, limiter.Request{Key: "big-key", SecondKey: "acme-key"})
		f.expectAdmitted(24, 40, limiter.Request{Key: "big-key"})
	})
}

func TestGetTenantQuotas_ListsRulesOfTenantAndSpendsNothing(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.setDate("2031-03-16T00:00:00Z")
		search, proOnly := newHourlyRule("search", rule.ScopeTenant, 5), newHourlyRule("pro-only", rule.ScopeTenant, 50)
		search.Match = rule.Match{"endpoint": {"/search"}}
		proOnly.Match = rule.Match{"tier": {"pro"}}
		f.setRules(monthlyRule, search, proOnly, newHourlyRule("per-key", rule.ScopeKey, 100))
		d := f.setDirectory(directory.Tenant{ID: "acme", Tier: "pro", BillingAnchor: "2031-01-17"})
		f.expectAdmitted(12, 12, acmeRequest)
		d.Apply(&directory.Changes{Tenants: []directory.Tenant{{ID: "acme", BillingAnchor: "2031-01-17"}}})
		time.Sleep(time.Minute)
		expected := []limiter.Quota{{Rule: "monthly", Limit: 10, Used: 12, ResetSeconds: 24*3600 - 60}, {Rule: "search", Limit: 5, Remaining: 5, ResetSeconds: 3540}}
		for range 3 {
			expectEqual(f, "quotas", fmt.Sprint(f.getTenantQuotas("acme")), fmt.Sprint(expected))
		}
	})
}
