package rule_test

import (
	"strings"
	"testing"
)

func TestDescribe_ByAlgorithmAndMode(t *testing.T) {
	const expected = "Limits each tenant (where tier is free) to 17 per 30 seconds with bursts of 17, so up to 34 can pass in one window " +
		"after an idle period. While Redis is down, each worker allows the whole limit, so nobody under it is refused."
	if actual := mustNormalize(t, `"limit":17,"window":"30s","match":{"tier":"free"}`).Describe(); actual != expected {
		t.Errorf("Describe() = %q, expected %q", actual, expected)
	}
	for fields, substring := range map[string]string{
		`"limit":0,"scope":"global","match":{"tier":""}`: "Refuses every request (where tier is absent).",
		`"algorithm":"gcra"`:                             "10 per minute, evenly spaced",
		`"algorithm":"sliding_log"`:                      "exactly, in any one window",
		`"algorithm":"concurrency"`:                      "10 in flight at once",
		`"purpose":"abuse","scope":"ip"`:                 "requests that need it are refused",
		`"purpose":"capacity"`:                           "never refuses critical. While Redis is down, each worker enforces its own share",
		`"consistency":"local"`:                          "counts alone",
		`"case_sensitive":true`:                          "(with case-sensitive endpoints)",
		`"action":"shadow"`:                              "only reports",
		`"limit":5000,"algorithm":"fixed_window","window":"month","timezone":"Asia/Tokyo"`: "5,000 per calendar month in Asia/Tokyo, counted separately in each window, so up to 10,000",
	} {
		if actual := mustNormalize(t, fields).Describe(); !strings.Contains(actual, substring) {
			t.Errorf("%s: Describe() = %q, expected it to contain %q", fields, actual, substring)
		}
	}
}
