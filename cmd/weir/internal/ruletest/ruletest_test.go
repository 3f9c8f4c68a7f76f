package ruletest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/rule/rulefile"
)

// runFile runs the one test of a file that has the rule and the test, both as YAML flow mappings.
func runFile(t *testing.T, ruleText, testText string) ([]Mismatch, error) {
	t.Helper()
	text := "rules: [{id: r, scope: global, " + ruleText + "}]\ntests: [{name: t, " + testText + "}]"
	rules, tests, _, err := rulefile.ParseTests([]rulefile.File{{Name: "f", Data: []byte(text)}})
	testenv.RequireNoError(t, err)
	return Run(t.Context(), rules, tests[0], "")
}

func TestRun_VirtualTimeIsExact(t *testing.T) {
	cases := map[string][2]string{
		"calendar month in a zone": {"algorithm: fixed_window, window: month, timezone: Asia/Tokyo, limit: 5", `start: 2032-02-29T14:59:59Z, steps: [
			{request: {}, repeat: 6, expect: {allowed: 5, retry_after_seconds: 1}},
			{advance: 1s, request: {cost: 5}, expect: {allowed: true}},
			{advance: 30d, request: {}, expect: {allowed: false, retry_after_seconds: 86400}}]`},
		"override expires": {"limit: 1, window: 1s, overrides: [{match: {key: secret}, limit: 9, expires: 2024-01-02T00:00:00Z}]", `steps: [
			{request: {key: secret}, expect: {limit: 9}},
			{advance: 1d, request: {key: secret}, expect: {limit: 1}}]`},
		"lease expires": {"algorithm: concurrency, limit: 1, window: 1h", `steps: [
			{request: {}, repeat: 3, settle: {}, expect: {allowed: 3}},
			{request: {}, repeat: 2, expect: {allowed: 1}},
			{advance: 300d, settle: {}},
			{request: {}, expect: {allowed: 1}}]`},
		"settlements": {"limit: 100, window: 1d", `steps: [
			{request: {cost: 10}, settle: {status: 503}},
			{request: {cost: 10}, settle: {cost: 30}},
			{request: {peek: true}, expect: {remaining: 70}}]`},
		"queue refuses at once": {"limit: 1, window: 1s, queue: {max_wait: 30s}", `start: 2031-01-31 18:00:00 +0100, steps: [
			{request: {}, repeat: 2, expect: {allowed: 1, reason: limit}}]`},
		"units": {"unit: tokens, limit: 1000, window: 1d", `steps: [
			{request: {units: {tokens: 5_000}, estimate: true}, settle: {units: {tokens: 300}}, expect: {allowed: 1}},
			{request: {units: {tokens: 200}}, expect: {remaining: 500}}]`},
		"counted statuses": {"limit: 2, window: 1d, count: {status: [401]}", `steps: [
			{request: {}, repeat: 5, settle: {status: 200}, expect: {allowed: 5}},
			{request: {}, repeat: 5, settle: {status: 401}, expect: {allowed: 2}}]`},
		"text stays text": {"limit: 0, window: 1s, match: {tenant: 007, version: 1.10}", `steps: [
			{request: {tenant: 007, attributes: {version: 1.10}}, expect: {allowed: 0}},
			{request: {tenant: 7, attributes: {version: 1.10}}, expect: {rule: ""}}]`},
	}
	for _, algorithm := range []string{"token_bucket", "gcra", "fixed_window", "sliding_log"} {
		cases[algorithm] = [2]string{"limit: 1, window: 1h, algorithm: " + algorithm, `steps: [
			{request: {}, repeat: 2, expect: {allowed: 1, reason: limit}},
			{advance: 59m59s999ms, request: {}, expect: {allowed: false, retry_after_seconds: 1}},
			{advance: 1ms, request: {}, expect: {allowed: true}}]`}
	}
	for name, c := range cases {
		if mismatches, err := runFile(t, c[0], c[1]); mismatches != nil || err != nil {
			t.Errorf("%s: mismatches = %v, error = %v, expected neither", name, mismatches, err)
		}
	}
}

func TestRun_RequestWithoutRuleHasNoRemaining(t *testing.T) {
	mismatches, err := runFile(t, "limit: 1, window: 1s, match: {tier: free}", "steps: [{request: {}, expect: {rule: r, remaining: 0}}]")
	const expected = "[f:2: t: rule: expected r, actual none f:2: t: remaining: expected 0, actual none]"
	if actual := fmt.Sprint(mismatches); actual != expected || err != nil {
		t.Errorf("mismatches = %s, error = %v, expected %s", actual, err, expected)
	}
}

func TestRun_InvalidStep(t *testing.T) {
	for steps, expected := range map[string]string{
		"{request: {ip: nowhere}}":                    "f:2: t: request.ip: ",
		"{settle: {status: 7}}":                       "f:2: t: settle.status: ",
		strings.Repeat("{advance: 365d},", 51) + "{}": "at most 50 years",
	} {
		_, err := runFile(t, "limit: 1, window: 1s", "steps: ["+steps+", {request: {}, expect: {allowed: 1}}]")
		if err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%.40s: error = %v, expected %q", steps, err, expected)
		}
	}
}
