package protocol

import (
	"reflect"
	"slices"
	"testing"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/rule/envoy"
)

var testSecret = rule.SecretFrom("test")

func newRedactorUsing(attributes ...string) *Redactor {
	return NewRedactor(&rule.Set{Secret: testSecret, Rules: []rule.Rule{{Per: attributes}}})
}

func TestRedactRequest_KeepsOnlyAttributesThatRulesUse(t *testing.T) {
	redactor := NewRedactor(&rule.Set{Rules: []rule.Rule{{
		Per:        []string{"per"},
		Match:      rule.Match{"match": {"x"}},
		Except:     rule.Matches{{"except": {"x"}}},
		Costs:      []rule.Cost{{Match: rule.Match{"cost": {"x"}}}},
		Overrides:  []rule.Override{{Match: rule.Match{"override": {"x"}}}},
		Priorities: []rule.Ranking{{Match: rule.Match{"ranking": {"x"}}}},
		Share:      &rule.Share{By: "share"},
	}}})
	var expected []rule.Attribute
	for _, name := range []string{"per", "match", "except", "cost", "override", "ranking", "share"} {
		expected = append(expected, rule.Attribute{Name: name, Value: "x"})
	}
	request := limiter.Request{Attributes: append([]rule.Attribute{{Name: "unused", Value: "x"}}, expected...)}
	if actual := redactor.RedactRequest(request).Attributes; !slices.Equal(actual, expected) {
		t.Errorf("attributes = %v, expected %v", actual, expected)
	}
	if actual := (*Redactor)(nil).RedactRequest(request).Attributes; actual != nil {
		t.Errorf("attributes without rules = %v, expected none", actual)
	}
}

func TestRedactRequest_URLValues(t *testing.T) {
	for value, expected := range map[string]string{
		"/a?key=secret":                       "/a",
		"/a;jsessionid=secret/b;v=secret":     "/a/b",
		"/a%3Bjsessionid=secret":              "/a",
		"/users/pat@example.org":              "/users/pat@example.org",
		"https://example.org/a?secret":        "https://example.org/a",
		"https://example.org/#token=secret":   "https://example.org/",
		"https://pat:secret@example.org/a@b":  "https://example.org/a@b",
		"example.org/a?key=secret":            "example.org/a",
		"?key=secret":                         "",
		"pat@example.org":                     "pat@example.org",
		"why?":                                "why?",
		"Bot/2.1 (X11; +https://example.org)": "Bot/2.1 (X11; +https://example.org)",
	} {
		request := limiter.Request{Attributes: []rule.Attribute{{Name: "url", Value: value}}}
		if actual := newRedactorUsing("url").RedactRequest(request).Attributes[0].Value; actual != expected {
			t.Errorf("%q becomes %q, expected %q", value, actual, expected)
		}
	}
}

func TestRedactSample_CredentialsAndIdempotence(t *testing.T) {
	const token = "0123456789 / SECRET-0123456789"
	sample := Sample{
		Subject: token + " / " + token + " / /cart;jsessionid=SECRET",
		Request: limiter.Request{
			Endpoint:   "/cart;jsessionid=SECRET",
			Attributes: []rule.Attribute{{Name: "jwt", Value: token}, {Name: "session_id", Value: token}},
		},
	}
	expected := Sample{
		Subject: rule.MaskKey(token) + " / " + rule.MaskKey(token) + " / /cart",
		Request: limiter.Request{
			Endpoint:   "/cart",
			Attributes: []rule.Attribute{{Name: "jwt", Value: testSecret.Fingerprint(token)}, {Name: "session_id", Value: testSecret.Fingerprint(token)}},
		},
	}
	for pass := range 2 {
		newRedactorUsing("jwt", "session_id").RedactSample(&sample)
		if !reflect.DeepEqual(sample, expected) {
			t.Errorf("pass %d: sample = %+v, expected %+v", pass, sample, expected)
		}
	}
}

func TestRedactRequest_RepeatedEnvoyEntry(t *testing.T) {
	entries := envoy.Entries{{Name: "a,b", Value: "x"}, {Name: "token", Value: "first"}, {Name: "token", Value: "second"}, {Name: "a,b", Value: "y"}}
	attributes := entries.AppendAttributes([]rule.Attribute{{Name: envoy.KeysAttribute, Value: string(entries.AppendKeys(nil))}})
	var names []string
	for _, attribute := range attributes[1:] {
		names = append(names, attribute.Name)
	}
	var actual []string
	for _, attribute := range newRedactorUsing(names...).RedactRequest(limiter.Request{Attributes: attributes}).Attributes {
		actual = append(actual, attribute.Value)
	}
	// The repeated entry has two attributes: one named like a credential, and one named only by its position.
	second := testSecret.Fingerprint("second")
	if expected := []string{"x", testSecret.Fingerprint("first"), second, second, "y"}; !slices.Equal(actual, expected) {
		t.Errorf("values = %q, expected %q", actual, expected)
	}
}
