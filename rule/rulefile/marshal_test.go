package rulefile_test

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/rule/rulefile"
)

func TestMarshal_Version1RoundTrips(t *testing.T) {
	expected, _ := os.ReadFile("testdata/v1.yaml")
	rules, err := rulefile.ReadFiles("testdata/v1.yaml")
	if err != nil {
		t.Fatal(err)
	}
	if actual, err := rulefile.Marshal(rules); err != nil || string(actual) != string(expected) {
		t.Errorf("Marshal = %v\n%s\nexpected\n%s", err, actual, expected)
	}
}

func expectRoundTrip(t rapid.TB, rules []rule.Rule) {
	text, err := rulefile.Marshal(rules)
	if err != nil {
		t.Fatal(err)
	}
	if decoded, err := rulefile.Parse("export", text); err != nil || !slices.EqualFunc(decoded, rules, rule.Rule.Equal) {
		t.Fatalf("Parse(%s) = %+v, %v, expected %+v", text, decoded, err, rules)
	}
}

func TestMarshal_AnyTextRoundTrips(t *testing.T) {
	yamlSyntax := []string{"null", "~", "<<", "no", "007", "1e3", "*a", "&a", "!a", "- a", "a: b", "# a", " a", "a ", "\uFEFF", "\uFFFE", "\u2028", "2031-01-01", "---", "? a", "?", "a,b", "[", "'", `"`, `\`}
	text := rapid.OneOf(rapid.SampledFrom(yamlSyntax), rapid.StringMatching(`[^\p{Cc}]{1,30}`))
	rapid.Check(t, func(t *rapid.T) {
		r := rule.Rule{
			ID: rapid.SampledFrom([]string{"null", "1.10", "007", "-", "a"}).Draw(t, "id"), Scope: rule.ScopeGlobal, Window: "1s",
			Limit:       rapid.Int64Range(0, rule.MaxLimit).Draw(t, "limit"),
			Description: strings.Join(rapid.SliceOfN(text, 0, 4).Draw(t, "lines"), "\n"),
			Match:       rule.Match{"a": rapid.SliceOfN(text, 1, 20).Draw(t, "values")},
			Regions:     rule.Regions{Shares: map[string]float64{text.Draw(t, "region"): rapid.Float64Range(1e-9, 1e9).Draw(t, "share")}},
		}
		metadata, _ := json.Marshal(map[string]any{"text": text.Draw(t, "metadata"), "list": []any{1.5, 7, true, nil}})
		r.Envoy = &rule.EnvoyReply{Name: text.Draw(t, "name"), Metadata: metadata}
		r.Response = &rule.Response{Status: 402, Headers: map[string]string{"Limit": "a" + text.Draw(t, "header")}, Body: r.Description}
		r.CaseSensitive = rapid.Bool().Draw(t, "case_sensitive")
		r, err := r.Normalize(nil)
		if err != nil {
			t.Fatal(err)
		}
		expectRoundTrip(t, []rule.Rule{r})
	})
}

func TestMarshal_ChunkedOverridesRoundTrip(t *testing.T) {
	r := rule.Rule{ID: "a", Scope: rule.ScopeGlobal, Limit: 5, Window: "1m", Share: &rule.Share{By: rule.AttrTenant}}
	for i := range 250 {
		r.Overrides = append(r.Overrides, rule.Override{Match: rule.Match{"tier": {strings.Repeat("a b", i+1)}}, Limit: int64(i)})
	}
	text, err := rulefile.Marshal([]rule.Rule{r})
	if err != nil {
		t.Fatal(err)
	}
	if read, err := rulefile.Parse("export", text); err != nil || len(read) != 1 || !read[0].Equal(r) {
		t.Errorf("error = %v, expected an equal rule from %.500s", err, text)
	}
}
