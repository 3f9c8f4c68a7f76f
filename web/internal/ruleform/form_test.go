package ruleform

import (
	"reflect"
	"testing"

	"github.com/weir-limiter/weir/rule"
)

func TestForm_RoundTripsEveryField(t *testing.T) {
	expected := rule.Rule{
		ID: "search", Namespace: "search", Description: "Search", Scope: rule.ScopeTenant, Per: []string{},
		Match:  rule.Match{"method": {"GET", "POST"}, "a=b": {"", `x, "y"`}},
		Except: rule.Matches{{"ip": {"10.0.0.0/8"}, "tier": {"a;b"}}, {"user": {" root "}}},
		Limit:  1000, Window: rule.Day, Timezone: "Europe/Oslo", Burst: 7, Algorithm: rule.GCRA, Purpose: rule.Capacity,
		Consistency: rule.Strict, OnFailure: rule.FailClosed, Action: rule.Shadow, Subcounters: 4, Adaptive: &rule.Adaptive{Min: 4, Max: 500}, Queue: &rule.Queue{MaxWait: "500ms", MaxSize: 200},
		Regions: rule.Regions{Shares: map[string]float64{"eu": 40, "us": 0.5}}, Replaces: []string{"a", "b"},
		CaseSensitive: true, Envoy: &rule.EnvoyReply{Name: "search", Metadata: []byte(`{"plan":"free"}`)},
		Costs: []rule.Cost{{Match: rule.Match{"endpoint": {"/free"}}}, {Match: rule.Match{"model": {"large"}}, Weights: map[string]float64{"input": 0.15, "output": 15}}, {Match: rule.Match{}, Cost: 20}},
		Ban:   &rule.Ban{Durations: []rule.Window{"5m", "1h"}, ResetAfter: "7d"}, Unit: "tokens", Count: &rule.Count{Status: []rule.StatusPattern{"401", "5xx"}},
		Priorities: []rule.Ranking{{Match: rule.Match{"tier": {"paid"}}, Priority: rule.High}},
		Response:   &rule.Response{Status: 402, Headers: map[string]string{"Link": "</plans>"}, ContentType: "text/html", Body: " <p>\n{{rule}}\n"},
		Tiers:      map[string]rule.TierLimit{"pro": {Limit: 5}, "a, b": {Limit: 6, Burst: 7}},
		Share:      &rule.Share{By: "tenant", Weights: map[string]float64{"acme, inc": 3}},
	}
	for field, value := range reflect.ValueOf(expected).Fields() {
		if value.IsZero() && field.IsExported() && field.Name != "Overrides" {
			t.Errorf("the form is not tested with %s", field.Name)
		}
	}
	if actual, fieldErrors := FromRule(expected).ParseRule(); fieldErrors != nil || !reflect.DeepEqual(actual, expected) {
		t.Errorf("ParseRule() = %+v, %v, expected %+v", actual, fieldErrors, expected)
	}
}

func TestParseRule_ReportsErrorsByField(t *testing.T) {
	f := FromRule(Templates[0].Rule)
	f.Set("limit", "1,5")
	f.addRow("match", "method", "GET")
	f.addRow("except", "", "")
	f.addRow("except", "tier=free method=GET", "")
	f.addRow("costs", "tier=free", "")
	f.addRow("share.weights", "acme", "NaN")
	_, fieldErrors := f.ParseRule()
	var fields []string
	for _, fieldErr := range fieldErrors {
		fields = append(fields, fieldErr.Field)
	}
	if expected := []string{"match[2]", "limit", "except[0]", "costs[0]", "share.weights[0]"}; !reflect.DeepEqual(fields, expected) {
		t.Errorf("errors = %v, expected errors in %v", fieldErrors, expected)
	}
}
