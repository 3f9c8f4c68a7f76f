package rule_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/rule/rulefile"
)

func TestTiers_ParseAndValidate(t *testing.T) {
	for _, testCase := range []struct{ fields, expected string }{
		{"tiers: {pro: 1_000, 2: 5, top: {limit: 7}, max: {limit: 8, burst: 9}}", `"tiers":{"2":5,"max":{"limit":8,"burst":9},"pro":1000,"top":7}`},
		{"tiers: {pro: -1}", "tiers.pro.limit: -1 is out of range"},
		{"tiers: {pro: {burst: 1}}", "tiers.pro.limit"},
		{"tiers: {'p*': 1}", "a tier is one exact name"},
		{"algorithm: fixed_window, tiers: {pro: {limit: 1, burst: 2}}", "fixed_window has no burst"},
	} {
		var actual string
		rules, err := rulefile.Parse("rules.yaml", []byte("rules: [{id: a, scope: tenant, limit: 1, window: 1s, "+testCase.fields+"}]"))
		if err != nil {
			actual = err.Error()
		} else {
			encoded, _ := json.Marshal(rules)
			actual = string(encoded)
		}
		if !strings.Contains(actual, testCase.expected) {
			t.Errorf("%s gives %s, expected %s", testCase.fields, actual, testCase.expected)
		}
	}
}

func TestBillingMonth_RejectsCounterSharedByTenants(t *testing.T) {
	_, err := rule.Rule{ID: "a", Scope: rule.ScopeGlobal, Algorithm: rule.FixedWindow, Limit: 1, Window: rule.BillingMonth}.Normalize(nil)
	if err == nil || !strings.Contains(err.Error(), "per tenant, key or user") {
		t.Errorf("error = %v, expected one about the scope", err)
	}
}

func TestFindPeriod_BillingMonth(t *testing.T) {
	for _, testCase := range []struct {
		zone           string
		anchorDay      int
		at, start, end string
	}{
		{"UTC", 0, "2031-02-10T00:00:00Z", "2031-02-01T00:00:00Z", "2031-03-01T00:00:00Z"},
		{"UTC", 17, "2031-01-16T23:59:59Z", "2030-12-17T00:00:00Z", "2031-01-17T00:00:00Z"},
		{"UTC", 17, "2031-12-17T00:00:00Z", "2031-12-17T00:00:00Z", "2032-01-17T00:00:00Z"},
		{"UTC", 31, "2031-02-27T12:00:00Z", "2031-01-31T00:00:00Z", "2031-02-28T00:00:00Z"},
		{"UTC", 31, "2031-03-30T12:00:00Z", "2031-02-28T00:00:00Z", "2031-03-31T00:00:00Z"},
		{"UTC", 30, "2032-02-29T00:00:00Z", "2032-02-29T00:00:00Z", "2032-03-30T00:00:00Z"},
		{"UTC", 29, "2031-03-01T00:00:00Z", "2031-02-28T00:00:00Z", "2031-03-29T00:00:00Z"},
		{"America/New_York", 1, "2031-04-01T03:59:00Z", "2031-03-01T05:00:00Z", "2031-04-01T04:00:00Z"},
		{"Asia/Tokyo", 31, "2031-04-29T15:00:00Z", "2031-04-29T15:00:00Z", "2031-05-30T15:00:00Z"},
	} {
		zone, _ := time.LoadLocation(testCase.zone)
		at, _ := time.Parse(time.RFC3339, testCase.at)
		start, end := rule.BillingMonth.FindPeriod(at.In(zone), testCase.anchorDay)
		if start.UTC().Format(time.RFC3339) != testCase.start || end.UTC().Format(time.RFC3339) != testCase.end {
			t.Errorf("%+v: period = %s to %s", testCase, start.UTC(), end.UTC())
		}
	}
}
