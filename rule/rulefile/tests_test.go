package rulefile_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/internal/yamldoc"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/rule/rulefile"
)

const everyTestField = `tests:
  - name: every field
    start: 2031-01-31T18:00:00Z
    steps:
      - advance: 1m
        request: {tenant: acme, cost: 2}
        repeat: 3
        settle: {status: 200}
        expect: {allowed: true, rule: a, reason: "", limit: 9, remaining: 3, retry_after_seconds: 0}
`

func TestParse_InvalidTestNamesLineAndField(t *testing.T) {
	const valid = "{request: {}, expect: {allowed: 1}}"
	for tests, expected := range map[string]string{
		// A rule appended to the end of a file must not be dropped silently, or --prune would delete it.
		"[{id: a, scope: ip, limit: 1, window: 1s}]": "f:2: tests[0].id: unknown field",
		"{steps: []}":                "f:2: tests: expected a list",
		"[]\ntests: []":              "f:3: tests: given twice",
		"[{steps: [{request: {}}]}]": "tests[0]: no step has `expect`",
		"[{steps: [{request: {}}, {expect: {allowed: 1}}]}]":     "tests[0].steps[1].request: missing",
		"[{steps: [{request: {}, expect: {alowed: 1}}]}]":        "tests[0].steps[0].expect.alowed: unknown field",
		"[{steps: [{request: {}, expect: {allowed: }}]}]":        "expect.allowed: has no value",
		"[{steps: [{request: {}, expect: {allowed: 1.000}}]}]":   `expect.allowed: "1.000" is ambiguous`,
		"[{steps: [{request: {}, expect: {rule: [a]}}]}]":        "expect.rule: expected text",
		"[{steps: [{request: a}, " + valid + "]}]":               "request: expected a mapping",
		"[{steps: [{request: {}, repeat: 0}, " + valid + "]}]":   "repeat: expected a whole number from 1 to 1000000",
		"[{steps: [{request: {}, request: {}}, " + valid + "]}]": "request: given twice",
		"[{steps: [{advance: month}, " + valid + "]}]":           `advance: "month" is not a duration`,
		"[{start: 01/02/2031, steps: [" + valid + "]}]":          `start: "01/02/2031" is not a time`,
	} {
		if _, err := rulefile.Parse("f", []byte("rules: []\ntests: "+tests)); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("tests: %s: error = %v, expected %q", tests, err, expected)
		}
	}
}

func TestSchema_AcceptsTests(t *testing.T) {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(rule.Schema()))
	testenv.RequireNoError(t, err)
	compiler := jsonschema.NewCompiler()
	testenv.RequireNoError(t, compiler.AddResource("rules.json", document))
	schema := compiler.MustCompile("rules.json")
	for text, isValid := range map[string]bool{everyTestField: true, strings.Replace(everyTestField, "repeat", "times", 1): false} {
		roots, _ := yamldoc.Load([]byte(text))
		instance, err := jsonschema.UnmarshalJSON(bytes.NewReader(yamldoc.ToJSON(roots[0])))
		testenv.RequireNoError(t, err)
		schemaErr := schema.Validate(instance)
		_, parseErr := rulefile.Parse("f", []byte("rules: []\n"+text))
		if (schemaErr == nil) != isValid || (parseErr == nil) != isValid {
			t.Errorf("schema error = %v, parser error = %v, expected valid = %t", schemaErr, parseErr, isValid)
		}
	}
}

func FuzzParseTests(f *testing.F) {
	f.Add([]byte("rules: []\n" + everyTestField))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, tests, _, err := rulefile.ParseTests([]rulefile.File{{Name: "f", Data: data}})
		if err != nil {
			return
		}
		for _, test := range tests {
			for _, step := range test.Steps {
				if step.Repeat < 1 || step.Repeat > rule.MaxTestRepeat || step.Advance < 0 {
					t.Errorf("accepted repeat = %d and advance = %s, expected both in range", step.Repeat, step.Advance)
				}
			}
		}
	})
}
