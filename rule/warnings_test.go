package rule_test

import (
	"testing"

	"github.com/weir-limiter/weir/rule"
)

func TestCollectWarnings_ProbableMistakes(t *testing.T) {
	for _, c := range []struct{ fields, field, substring string }{
		{`"match":{"path":"/a"}`, "match", `did you mean "endpoint"`},
		{`"match":{"namespace":"payments"}`, "match", "set its field namespace"},
		{`"per":["tennant"]`, "per", `did you mean "tenant"`},
		{`"except":{"api_key":"a"}`, "except", `did you mean "key"`},
		{`"match":{"tier":"free, paid"}`, "match.tier", "commas"},
		{`"match":{"tier":"“free”"}`, "match.tier", "curly quotes"},
		{`"overrides":[{"match":{"tenant":"acme "},"limit":0}]`, "overrides[0].match.tenant", "spaces"},
		{`"overrides":[{"match":{"tenant":"\u200bacme"},"limit":0}]`, "overrides[0].match.tenant", "spaces"},
		{`"overrides":[{"match":{"tenat":"acme"},"limit":0}]`, "overrides[0].match", `did you mean "tenant"`},
		{`"per":"model","overrides":[{"match":{"modle":"a"},"limit":0}]`, "overrides[0].match", `did you mean "model"`},
		{`"match":{"envoy.keys":"PATH"},"per":"PATH","overrides":[{"match":{"path":"/a"},"limit":0}]`, "overrides[0].match", `did you mean "PATH"`},
		{`"costs":[{"match":{"path":"/a"},"cost":2}]`, "costs[0].match", `did you mean "endpoint"`},
		{`"replaces":"missing"`, "replaces", "nothing is replaced"},
		{`"algorithm":"gcra","costs":[{"cost":2}]`, "costs[0].cost", "always refused"},
	} {
		expectFieldError(t, rule.CollectWarnings([]rule.Rule{mustNormalize(t, c.fields)}), "rules[0]."+c.field, c.substring)
	}
}

func TestCollectWarnings_NoneForCorrectRule(t *testing.T) {
	for _, fields := range []string{
		`"match":{"model":"large","team":"a b","app":"7","host":"a"},"costs":[{"cost":10}]`,
		`"match":{"envoy.keys":"path","path":"a, b"},"per":"path"`,
		`"match":{"envoy.keys":"namespace"},"per":"namespace"`,
	} {
		if warnings := rule.CollectWarnings([]rule.Rule{mustNormalize(t, fields)}); warnings != nil {
			t.Errorf("%s: warnings = %v, expected none", fields, warnings)
		}
	}
}
