package envoy_test

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/rule/envoy"
	"github.com/weir-limiter/weir/rule/rulefile"
)

// The verdicts of imported rules are tested in limiterd/rls, against a model of envoyproxy/ratelimit.

func importTexts(texts ...string) ([]rule.Rule, rulefile.Errors, error) {
	var files []rulefile.File
	for _, text := range texts {
		files = append(files, rulefile.File{Name: "f", Data: []byte(text)})
	}
	return envoy.Import(files)
}

const shop = `domain: shop
descriptors:
  - key: customer
    descriptors:
      - {key: PATH, value: /cart/*, share_threshold: true, rate_limit: {unit: WEEK, requests_per_unit: 7, name: carts}}
      - {key: PATH, value: /cart/pay, shadow_mode: yes, rate_limit: {unit: second}}
  - {key: customer, value: 42, rate_limit: {unlimited: true, replaces: [{name: carts}]}}
`

func TestImport_WritesReadableRules(t *testing.T) {
	const expected = `rules:
  - id: shop.customer.path-cart.HASH
    description: 'From Envoy: shop > customer > PATH=/cart/* (carts)'
    scope: route
    per: [customer]
    match: {PATH: /cart/*, envoy.domain: shop, envoy.keys: 'customer,PATH'}
    except:
      - {customer: "42"}
      - {PATH: /cart/pay}
    limit: 7
    window: 7d
    algorithm: fixed_window
    envoy: {name: carts}

  - id: shop.customer.path-cart-pay.HASH
    description: 'From Envoy: shop > customer > PATH=/cart/pay'
    scope: route
    per: [customer]
    match: {PATH: /cart/pay, envoy.domain: shop, envoy.keys: 'customer,PATH'}
    except: {customer: "42"}
    limit: 0
    window: 1s
    algorithm: fixed_window
    action: shadow

  - id: shop.customer-42.HASH
    description: 'From Envoy: shop > customer=42, unlimited'
    scope: route
    match: {customer: "42", envoy.domain: shop, envoy.keys: customer}
    limit: 1000000000000000
    window: 1s
    consistency: local
    replaces: [shop.customer.path-cart.HASH]
`
	for name, text := range map[string]string{
		"bare": shop, "in a ConfigMap": wrapInConfigMap(shop),
		"a mapping in Helm values": "kind: Deployment\ndomain: example.com\nratelimit:\n  configs:\n  - enabled: true\n    " + strings.ReplaceAll(shop, "\n", "\n    "),
		"a string in Helm values":  "replicaCount: 2\nimage: {tag: v1}\nconfig: &config |\n  " + strings.ReplaceAll(shop, "\n", "\n  ") + "\ncopy: *config",
	} {
		rules, _, err := importTexts(text)
		written, _ := rulefile.Marshal(rules)
		if actual := regexp.MustCompile(`\.[0-9a-f]{8}\b`).ReplaceAllString(string(written), ".HASH"); err != nil || actual != expected {
			t.Errorf("%s: error = %v, rules =\n%s\nexpected\n%s", name, err, actual, expected)
		}
	}
}

func wrapInConfigMap(config string) string {
	return "kind: Service\n---\nkind: ConfigMap\ndata:\n  LOG_LEVEL: debug\n  shop.yaml: |\n    " + strings.ReplaceAll(config, "\n", "\n    ")
}

func formatConfig(descriptor string) string { return "domain: d\ndescriptors:\n- " + descriptor + "\n" }

// Counters belong to an id, so it must stay the same from one import, and one release, to the next.
func TestImport_IDDependsOnlyOnDescriptor(t *testing.T) {
	rules, _, err := importTexts(formatConfig("{key: b}"), formatConfig("{key: a, rate_limit: {unit: day, requests_per_unit: 9}}"))
	if err != nil || len(rules) != 1 || rules[0].ID != "d.a.0dedf1ed" {
		t.Errorf("Import = %+v, %v, expected one rule with the id d.a.0dedf1ed", rules, err)
	}
}

func TestImport_UnitsAreEpochAligned(t *testing.T) {
	for unit, expected := range map[string]rule.Window{"second": "1s", "Minute": "1m", "hour": "1h", "day": "1d", "week": "7d", "month": "30d", "year": "365d"} {
		if rules, _, err := importTexts(formatConfig("{key: a, rate_limit: {unit: " + unit + "}}")); err != nil || rules[0].Window != expected {
			t.Errorf("%s: Import = %+v, %v, expected the window %s", unit, rules, err, expected)
		}
	}
}

func TestImport_CredentialsAreStoredAsFingerprints(t *testing.T) {
	rules, _, err := importTexts(formatConfig(`{key: key, value: hunter2, rate_limit: {unit: day}}
- {key: api_key, value: hunter2, rate_limit: {unit: day}}
- {key: Authorization, value: Bearer hunter2, rate_limit: {unit: day}}
- {key: token, descriptors: [{key: token, value: hunter2, rate_limit: {unit: day}}]}
- {key: api_key, value: "h*", rate_limit: {unit: day}}
- {key: api_key, descriptors: [{key: a, rate_limit: {unit: day}}]}`))
	if err != nil {
		t.Fatal(err)
	}
	secret := rule.NewSecret()
	rules, err = rule.NormalizeAll(rules, &secret)
	if stored, _ := rulefile.Marshal(rules); err != nil || strings.Contains(string(stored), "hunter2") {
		t.Errorf("error = %v, expected no hunter2 in\n%s", err, stored)
	}
}

func TestImport_WarnsOfIgnoredFields(t *testing.T) {
	rules, warnings, err := importTexts(formatConfig("key: a\n  detailed_metric: true\n  rate_limit:\n    unit: day\n    shadow_mode: true"))
	if err != nil || rules[0].Action == rule.Shadow || len(warnings) != 2 || warnings[0].Line != 7 || warnings[1].Field != "descriptors[0].detailed_metric" {
		t.Errorf("Import = %+v, %v, %v, expected an enforced rule, and warnings for line 7 and detailed_metric", rules, warnings, err)
	}
}

var invalidConfigs = []struct{ text, expected string }{
	{"", "f: holds no ratelimit configuration"},
	{"kind: Deployment", "f: holds no ratelimit configuration"},
	{"image: {tag: v1}\nreplicaCount: 2\nlimits: {descriptors: [{key: a}]}", "render a Helm chart with `helm template`"},
	{"config: {domain: '{{ .Release.Name }}', descriptors: []}", "f:1: config.domain: contains a template"},
	{"domain: d\ndescriptor: []", `f:2: descriptor: unknown field: did you mean "descriptors"`},
	{"domain: [", "f:1: not valid YAML"},
	{"domain:\ndescriptors:", "f:1: domain: missing"},
	{"descriptors: []", "f:1: domain: missing"},
	{formatConfig("just-text"), "f:3: descriptors[0]: expected a mapping"},
	{formatConfig("{value: v}"), "f:3: descriptors[0].key: missing"},
	{formatConfig("{key: 'a*'}"), "f:3: descriptors[0].key: a * here"},
	{formatConfig("{key: a, rate_limits: {}}"), `f:3: descriptors[0].rate_limits: unknown field: did you mean "rate_limit"`},
	{formatConfig("{key: a}\n- {key: a, value: ''}"), "f:4: descriptors[1]: duplicate descriptor: the one at f:3"},
	{formatConfig("{key: a, rate_limit: {unit: minutes}}"), `rate_limit.unit: "minutes" is not a unit: did you mean "minute"`},
	{formatConfig("{key: a, rate_limit: {unit: day, unlimited: true}}"), "rate_limit.unit: an unlimited limit"},
	{formatConfig("{key: a, rate_limit: {unit: day, requests_per_unit: 1.5}}"), "requests_per_unit: expected an integer"},
	{formatConfig("{key: a, rate_limit: {unit: day, requests_per_unit: 4294967296}}"), "requests_per_unit: expected an integer"},
	{formatConfig("{key: a, rate_limit: {unit: day, name: n, replaces: [{name: n}]}}"), "replaces[0].name: a limit can't replace itself"},
	{formatConfig("{key: a, rate_limit: {unit: day, replaces: [{}]}}"), "replaces[0].name: missing"},
	{formatConfig("{key: a, value: b, share_threshold: true}"), "share_threshold: needs a value with a *"},
	{formatConfig("{key: a, quota_mode: true, shadow_mode: true, rate_limit: {unit: day}}"), "quota_mode: cannot be imported"},
	{formatConfig("{key: key, value: 'sk*'}"), "f:3: descriptors[0]: an entry named key is a secret"},
	{formatConfig(strings.Repeat("{key: a, descriptors: [", 33) + strings.Repeat("]}", 33)), "nested more than 32 deep"},
	{wrapInConfigMap(formatConfig("{key: a, shadow_mode: perhaps}")), "f:9: descriptors[0].shadow_mode: expected true or false"},
}

func TestImport_InvalidConfigurationNamesCause(t *testing.T) {
	for _, c := range invalidConfigs {
		_, _, err := importTexts(c.text)
		if located, _ := errors.AsType[rulefile.Errors](err); len(located) != 1 || !strings.Contains(err.Error(), c.expected) {
			t.Errorf("%q\nerror = %v\nexpected one error with %s", c.text, err, c.expected)
		}
	}
}

// FuzzImport verifies that every successful import is a valid rule file.
func FuzzImport(f *testing.F) {
	f.Add(shop)
	for _, c := range invalidConfigs {
		f.Add(c.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		rules, _, err := importTexts(text)
		if _, located := errors.AsType[rulefile.Errors](err); located {
			return
		}
		written, _ := rulefile.Marshal(rules)
		if parsed, parseErr := rulefile.Parse("out", written); err != nil || parseErr != nil || len(parsed) != len(rules) {
			t.Fatalf("%v, %v\n%s", err, parseErr, written)
		}
	})
}
