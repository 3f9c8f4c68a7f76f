package rule_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/rule"
)

var fleetSecret = rule.SecretFrom("a phrase for tests")

// normalizeJSON decodes and normalizes a minimal valid rule with the given JSON fields added or replaced.
func normalizeJSON(fields string) (rule.Rule, error) {
	for name, value := range map[string]string{`"id"`: `"r"`, `"scope"`: `"tenant"`, `"window"`: `"1m"`} {
		if !strings.Contains(fields, name+":") {
			fields += "," + name + ":" + value
		}
	}
	if !strings.HasPrefix(fields, `"limit"`) {
		fields = `"limit":10,` + fields
	}
	var r rule.Rule
	if err := r.UnmarshalJSON([]byte("{" + fields + "}")); err != nil {
		return r, err
	}
	return r.Normalize(&fleetSecret)
}

func mustNormalize(t testing.TB, fields string) rule.Rule {
	t.Helper()
	r, err := normalizeJSON(fields)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func expectFieldError(t *testing.T, err error, field, substring string) {
	t.Helper()
	fieldErrors, _ := errors.AsType[rule.FieldErrors](err)
	if len(fieldErrors) != 1 || fieldErrors[0].Field != field || !strings.Contains(fieldErrors[0].Problem, substring) {
		t.Errorf("error = %v, expected one for %s that contains %q", err, field, substring)
	}
}

var invalidRules = []struct{ fields, field, substring string }{
	{`"limit":null`, "limit", "missing"},
	{`"limit":"10"`, "limit", "found text"},
	{`"limit":1.5`, "limit", "not a whole number"},
	{`"limit":-1`, "limit", "out of range"},
	{`"limit":1e400`, "limit", "out of range"},
	{`"limit":1,"limit":2`, "limit", "twice"},
	{`"limt":1`, "limt", `did you mean "limit"`},
	{`"onFailure":"open"`, "onFailure", `did you mean "on_failure"`},
	{`"id":"Free Search"`, "id", `try "free-search"`},
	{`"id":".."`, "id", "URL"},
	{`"scope":""`, "scope", "missing"},
	{`"scope":"tennant"`, "scope", `did you mean "tenant"`},
	{`"algorithm":"leaky"`, "algorithm", "use token_bucket, gcra"},
	{`"window":60`, "window", "a number and a unit"},
	{`"window":"1M"`, "window", "minutes or months"},
	{`"window":"month"`, "window", "fixed_window"},
	{`"timezone":"Europe/Paris"`, "timezone", "no effect"},
	{`"timezone":"Local"`, "timezone", "IANA"},
	{`"burst":0`, "burst", "use 1"},
	{`"burst":5,"algorithm":"fixed_window"`, "burst", "has no burst"},
	{`"limit":100001,"algorithm":"sliding_log"`, "limit", "at most 100000"},
	{`"description":"a\u0000b"`, "description", "control character"},
	{`"per":["Tenant"]`, "per[0]", `did you mean "tenant"`},
	{`"match":{"tier":[]}`, "match.tier", "empty list"},
	{`"match":{"tier":null}`, "match.tier", "no value"},
	{`"match":{"tier":"a","tier":"b"}`, "match.tier", "twice"},
	{`"match":{"tier":{"is":"a"}}`, "match.tier", "found a mapping"},
	{`"match":{"ip":["10.0.0.1","10.0.0.0/33"]}`, "match.ip[1]", "CIDR"},
	{`"match":{"tenant":""}`, "match.tenant", "skips"},
	{`"except":{}`, "except[0]", "every request"},
	{`"match":{"tier":"a"},"except":{"tier":["b","a"]}`, "except[0]", "never applies"},
	{`"replaces":"r"`, "replaces[0]", "itself"},
	{`"costs":[{"match":{"tier":"a"}}]`, "costs[0].cost", "missing"},
	{`"costs":[{"cost":2},{"match":{"tier":"a"},"cost":3}]`, "costs[1].match", "never reached"},
	{`"overrides":[{"limit":1}]`, "overrides[0].match", "missing"},
	{`"overrides":[{"match":{"tenant":"a"}}]`, "overrides[0].limit", "missing"},
	{`"overrides":[{"match":{"ip":["::1","::2"]},"limit":1},{"match":{"ip":["::2","0::1"]},"limit":2}]`, "overrides[1].match", "entry [0]"},
	{`"overrides":[{"match":{"tenant":"a"},"limit":1,"expires":"2031-01-01T10:00:00"}]`, "overrides[0].expires", "with a zone"},
	{`"priorities":[{"match":{"tier":"a"},"priority":"low"}]`, "priorities", "capacity"},
	{`"share":{"by":"tenant"}`, "share", "nothing to share"},
	{`"share":{"by":"user","weights":{"a":0}}`, "share.weights", "above 0"},
	{`"share":{"by":"user"},"algorithm":"sliding_log"`, "share", "can't be shared"},
	{`"adaptive":{"min":1,"max":100000}`, "adaptive", "only a concurrency limit adapts"},
	{`"adaptive":{"min":0,"max":100000},"algorithm":"concurrency"`, "adaptive.min", "out of range"},
	{`"adaptive":{"min":5,"max":4},"algorithm":"concurrency"`, "adaptive.max", "from min (5)"},
	{`"adaptive":{"min":99999,"max":100000},"algorithm":"concurrency"`, "adaptive", "limit is the starting value"},
	{`"adaptive":{"min":1,"max":100000},"algorithm":"concurrency","regions":"demand"`, "adaptive", "each region finds its own limit"},
	{`"case_sensitive":"yes"`, "case_sensitive", "true or false"},
	{`"envoy":{"metadata":[1]}`, "envoy.metadata", "expected a mapping"},
	{`"regions":{}`, "regions", "at least one"},
	{`"regions":"eu"`, "regions", "demand, each"},
	{`"regions":"demand","consistency":"local"`, "regions", "not shared"},
	{`"subcounters":4`, "subcounters", "strict"},
	{`"subcounters":16,"purpose":"abuse"`, "subcounters", "hold nothing"},
}

func TestNormalize_ErrorNamesFieldAndFix(t *testing.T) {
	for _, c := range invalidRules {
		t.Run(c.fields, func(t *testing.T) {
			_, err := normalizeJSON(c.fields)
			expectFieldError(t, err, c.field, c.substring)
		})
	}
}

const fullRule = `"limit":1e3,"scope":"Global","window":"60 seconds","algorithm":"Token-Bucket","purpose":"CAPACITY","per":[],
	"match":{"method":["get","GET","post"],"version":1.10,"beta":true},"except":[{"ip":"10.1.2.3/8"}],"regions":{"eu":40,"us":60},
	"costs":[{"cost":2}],"replaces":"other","share":{"by":"tenant","weights":{"acme":1.5}},"priorities":[{"match":{"tier":"paid"},"priority":"High"}],
	"overrides":[{"match":{"tenant":"a"},"limit":0,"expires":"2031-01-01 01:00:00 +01:00"}]`

func TestNormalize_ReturnsCanonicalForm(t *testing.T) {
	const expected = `{"id":"r","scope":"global","per":[],"match":{"beta":"true","method":["GET","POST"],"version":"1.10"},` +
		`"except":{"ip":"10.0.0.0/8"},"limit":1000,"window":"1m","algorithm":"token_bucket","purpose":"capacity",` +
		`"regions":{"eu":40,"us":60},"replaces":["other"],"costs":[{"match":{},"cost":2}],` +
		`"overrides":[{"match":{"tenant":"a"},"limit":0,"expires":"2031-01-01T00:00:00Z"}],` +
		`"priorities":[{"match":{"tier":"paid"},"priority":"high"}],"share":{"by":"tenant","weights":{"acme":1.5}}}`
	if actual, err := json.Marshal(mustNormalize(t, fullRule)); err != nil || string(actual) != expected {
		t.Errorf("JSON = %s, %v\nexpected %s", actual, err, expected)
	}
}

func TestNormalize_KeepsNilAndEmptyOverrides(t *testing.T) {
	if omitted, none := mustNormalize(t, `"limit":1`), mustNormalize(t, `"overrides":[]`); omitted.Overrides != nil || none.Overrides == nil {
		t.Errorf("Overrides = %#v if omitted and %#v if empty, expected nil and an empty list", omitted.Overrides, none.Overrides)
	}
}

func TestNormalize_FingerprintsCredentialsInEveryField(t *testing.T) {
	const text = `{"id":"r","scope":"global","limit":1,"window":"1s","purpose":"capacity","match":{"key":["sk_1","sk_2"]},"except":{"key":"sk_2"},` +
		`"costs":[{"match":{"key":"sk_1"},"cost":2}],"overrides":[{"match":{"key":"sk_1"},"limit":2}],` +
		`"priorities":[{"match":{"key":"sk_1"},"priority":"low"}],"share":{"by":"key","weights":{"sk_1":2}}}`
	for _, attribute := range []string{"key", "authorization", "session_id"} {
		var written rule.Rule
		if err := json.Unmarshal([]byte(strings.ReplaceAll(text, `"key"`, `"`+attribute+`"`)), &written); err != nil {
			t.Fatal(err)
		}
		normalized, err := written.Normalize(&fleetSecret)
		stored, _ := json.Marshal(normalized)
		if err != nil || strings.Contains(string(stored), "sk_") || strings.Count(string(stored), fleetSecret.Fingerprint("sk_1")) != 5 {
			t.Errorf("stored form = %s, %v, expected no sk_ and 5 fingerprints of sk_1", stored, err)
		}
		if receiver, _ := json.Marshal(written); strings.Contains(string(receiver), "fp:") {
			t.Errorf("receiver = %s, expected it unchanged", receiver)
		}
	}
}

func TestNormalize_ErrorsOmitKeys(t *testing.T) {
	for _, fields := range []string{
		`"match":{"key":"hunter2*"}`, `"match":{"key":" hunter2"}`, `"match":{"key":"fp:hunter2"}`, `"match":{"key":"hunter2\n"}`,
		`"match":{"Key":"hunter2"}`, `"match":{"key":"hunter2"},"except":{"key":"hunter2"}`, `"match":{"key":hunter2}`,
		`"share":{"by":"key","weights":{"hunter2":-1}}`, `"share":{"weights":{"hunter2":"x"},"by":"key"}`,
		`"share":{"by":"key","weights":{"hunter2":1,"hunter2":2}}`, `"share":{"by":"key","weights":{"hunter2*":1}}`,
		`"overrides":[{"match":{"key":"hunter2"},"limit":1},{"match":{"key":"hunter2"},"limit":2}]`,
	} {
		if _, err := normalizeJSON(fields); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: error = %v, expected one without hunter2", fields, err)
		}
	}
}

func TestNormalizeAll_ValidatesSet(t *testing.T) {
	newReplacingRule := func(id string, others ...string) rule.Rule {
		return rule.Rule{ID: id, Scope: rule.ScopeIP, Limit: 1, Window: "1s", Replaces: others}
	}
	_, err := rule.NormalizeAll([]rule.Rule{newReplacingRule("a"), newReplacingRule("a")}, nil)
	expectFieldError(t, err, "rules[1].id", "earlier rule")
	_, err = rule.NormalizeAll([]rule.Rule{newReplacingRule("a", "b"), newReplacingRule("b", "c"), newReplacingRule("c", "a")}, nil)
	expectFieldError(t, err, "rules[2].replaces", "cycle")
	_, err = rule.NormalizeAll(make([]rule.Rule, rule.MaxRules+1), nil)
	expectFieldError(t, err, "rules", "the maximum is 100000")
	_, err = rule.DecodeRules([]byte(`{"revision":3}`))
	expectFieldError(t, err, "rules", "missing")
	if _, err := rule.NormalizeAll([]rule.Rule{newReplacingRule("a", "b", "c"), newReplacingRule("b", "c"), newReplacingRule("c", "elsewhere")}, nil); err != nil {
		t.Errorf("error = %v for an acyclic graph, expected none", err)
	}
	_, err = rule.NormalizeAll(make([]rule.Rule, 1000), nil)
	if fieldErrors, _ := errors.AsType[rule.FieldErrors](err); len(fieldErrors) != rule.MaxErrors {
		t.Errorf("error count = %d, expected %d", len(fieldErrors), rule.MaxErrors)
	}
}

// FuzzRuleJSON verifies that every valid rule survives a JSON round trip, and that Normalize is idempotent.
func FuzzRuleJSON(f *testing.F) {
	f.Add(fullRule)
	for _, c := range invalidRules {
		f.Add(c.fields)
	}
	f.Fuzz(func(t *testing.T, fields string) {
		r, err := normalizeJSON(fields)
		if err != nil {
			if fieldErrors, _ := errors.AsType[rule.FieldErrors](err); len(fieldErrors) == 0 {
				t.Fatalf("%T is not FieldErrors", err)
			}
			return
		}
		var decoded rule.Rule
		stored, _ := json.Marshal(r)
		if err := json.Unmarshal(stored, &decoded); err != nil || !decoded.Equal(r) {
			t.Fatalf("decoding %s = %+v, %v, expected an equal rule", stored, decoded, err)
		}
		if again, err := decoded.Normalize(&fleetSecret); err != nil || !reflect.DeepEqual(again, r) {
			t.Fatalf("normalizing %s again = %+v, %v, expected no change", stored, again, err)
		}
	})
}

func BenchmarkDecodeAndNormalize(b *testing.B) {
	many := make([]rule.Rule, 10_000)
	one := []rule.Rule{{ID: "r", Scope: rule.ScopeTenant, Limit: 1, Window: "1m"}}
	for i := range many {
		many[i] = one[0]
		many[i].ID = fmt.Sprint("r", i)
		many[i].Match = rule.Match{"endpoint": {fmt.Sprintf("/v1/%d/**", i)}}
	}
	for i := range 100_000 {
		one[0].Overrides = append(one[0].Overrides, rule.Override{Match: rule.Match{"tenant": {fmt.Sprint("t", i)}}, Limit: 5})
	}
	for name, rules := range map[string][]rule.Rule{"10000 rules": many, "100000 overrides": one} {
		text, _ := json.Marshal(map[string][]rule.Rule{"rules": rules})
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				decoded, decodeErr := rule.DecodeRules(text)
				if _, err := rule.NormalizeAll(decoded, &fleetSecret); err != nil || decodeErr != nil {
					b.Fatal(decodeErr, err)
				}
			}
		})
	}
}
