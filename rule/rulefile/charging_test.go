package rulefile_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/rule/rulefile"
)

const chargingRulePrefix = "rules: [{id: a, scope: user, limit: 5, window: 1m, "

func TestParse_UnitCountAndBan(t *testing.T) {
	for fields, expected := range map[string]string{
		"unit: tokens, costs: [{weights: {input: 0.15}}]": `"costs":[{"match":{},"weights":{"input":0.15}}]`,
		"unit: requests":              `"scope":"user","limit":5`,
		"count: {status: [401, 4XX]}": `"count":{"status":[401,"4xx"]}`,
		"count: {status: 401}":        `"count":{"status":[401]}`,
		"ban: {durations: [5 minutes, 24h], reset_after: 1week}": `"ban":{"durations":["5m","1d"],"reset_after":"7d"}`,
	} {
		rules, err := rulefile.Parse("rules.yaml", []byte(chargingRulePrefix+fields+"}]"))
		if err != nil {
			t.Errorf("%s: error = %v, expected none", fields, err)
			continue
		}
		encoded, _ := json.Marshal(rules[0])
		if !strings.Contains(string(encoded), expected) {
			t.Errorf("%s: JSON = %s, expected it to contain %s", fields, encoded, expected)
		}
		file, _ := rulefile.Marshal(rules)
		if reparsed, err := rulefile.Parse("rules.yaml", file); err != nil || !reparsed[0].Equal(rules[0]) {
			t.Errorf("%s: after a round trip through %s = %+v, %v, expected %+v", fields, file, reparsed, err, rules[0])
		}
	}
}

func TestParse_RejectsInvalidUnitCountAndBan(t *testing.T) {
	for fields, expected := range map[string]string{
		"unit: Tokens":                                 "is not a unit name",
		"unit: tokens, algorithm: concurrency":         "concurrency counts requests",
		"costs: [{weights: {input: 1}}]":               "name the unit",
		"unit: t, costs: [{cost: 2, weights: {t: 1}}]": "either cost or weights",
		"unit: t, costs: [{weights: {t: -1}}]":         "out of range",
		"unit: t, costs: [{match: {model: large}}]":    "cost: missing",
		"count: {}":             "status: missing",
		"count: {status: 600}":  "is not an HTTP status",
		"ban: {}":               "durations: missing",
		"ban: {durations: 300}": "is not a duration",
		"ban: {durations: 5m, reset_after: month}":      "is not a duration",
		"per: [], ban: {durations: 5m}":                 "would ban them all",
		"queue: {max_wait: 1s}, ban: {durations: [5m]}": "separate rule",
	} {
		if _, err := rulefile.Parse("rules.yaml", []byte(chargingRulePrefix+fields+"}]")); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: error = %v, expected %q", fields, err, expected)
		}
	}
}
