package rulefile

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/weir-limiter/weir/internal/yamldoc"
	"github.com/weir-limiter/weir/rule"
)

// Test is an entry of a file's `tests`: steps that start from empty counters.
type Test struct {
	Name string
	File string
	Line int
	// Start is the virtual time of the first step, or zero for the default.
	Start time.Time
	Steps []Step
}

// Step advances the clock, then sends Request Repeat times, and then settles. Each part is optional.
type Step struct {
	Line    int
	Advance time.Duration
	// Request is the body of POST /check, and Settlement that of POST /settle without a ticket. The decoders of those
	// routes validate them.
	Request, Settlement []byte
	Repeat              int
	Expectations        []Expectation
}

// Expectation is one field of a step's `expect`. Value is an integer in decimal, or a name.
type Expectation struct {
	Line  int
	Field string
	Value string
}

// ParseTests is [ParseAll] that also returns the tests.
func ParseTests(files []File) (rules []rule.Rule, tests []Test, warnings Errors, err error) {
	p := parser{rules: []rule.Rule{}}
	rules, warnings, err = p.parseFiles(files)
	return rules, p.tests, warnings, err
}

// testReader reads the tests of one file, and adds its errors to the parser's.
type testReader struct {
	*parser
	file string
}

func (r testReader) addError(n *yaml.Node, field, problem string) {
	r.addErrors(Error{r.file, n.Line, field, problem})
}

// readMapping returns the entries that are not null, and reports unknown and repeated names.
func (r testReader) readMapping(n *yaml.Node, field string, names ...string) map[string]*yaml.Node {
	if n.Kind != yaml.MappingNode {
		r.addError(n, field, "expected a mapping with any of "+strings.Join(names, ", "))
	}
	entries := map[string]*yaml.Node{}
	for name, value := range yamldoc.Entries(n) {
		path := fmt.Sprintf("%s.%.64s", field, name.Value)
		switch {
		case !slices.Contains(names, name.Value):
			r.addError(name, path, "unknown field: expected one of "+strings.Join(names, ", ")+"; check the indentation")
		case entries[name.Value] != nil:
			r.addError(name, path, "given twice: start each list item with a dash")
		case yamldoc.IsNull(value):
			r.addError(name, path, "has no value")
		default:
			entries[name.Value] = value
		}
	}
	return entries
}

func (r testReader) readTests(list *yaml.Node) {
	for i := 0; i < len(list.Content) && len(r.errors) < rule.MaxErrors; i++ {
		r.tests = append(r.tests, r.readTest(list.Content[i], fmt.Sprintf("tests[%d]", i)))
	}
}

func (r testReader) readTest(n *yaml.Node, field string) Test {
	test := Test{Name: field, File: r.file, Line: n.Line}
	entries := r.readMapping(n, field, "name", "start", "steps")
	if name := entries["name"]; name != nil {
		test.Name = r.readText(name, field+".name")
	}
	if start := entries["start"]; start != nil {
		test.Start = r.readStart(start, field+".start")
	}
	steps := entries["steps"]
	if steps == nil || steps.Kind != yaml.SequenceNode {
		r.addError(n, field+".steps", "expected a list: start each step with a dash")
		return test
	}
	errorCount := len(r.errors)
	for i := 0; i < len(steps.Content) && len(r.errors) < rule.MaxErrors; i++ {
		test.Steps = append(test.Steps, r.readStep(steps.Content[i], fmt.Sprintf("%s.steps[%d]", field, i)))
	}
	hasExpectation := slices.ContainsFunc(test.Steps, func(step Step) bool { return len(step.Expectations) > 0 })
	if !hasExpectation && len(r.errors) == errorCount {
		r.addError(n, field, "no step has `expect`, so the test cannot fail")
	}
	return test
}

func (r testReader) readText(n *yaml.Node, field string) string {
	if n.Kind != yaml.ScalarNode {
		r.addError(n, field, "expected text, not a list or a mapping")
	}
	return n.Value
}

func (r testReader) readStart(n *yaml.Node, field string) time.Time {
	start, err := rule.ParseTime(n.Value)
	if err != nil || start.Year() < 2000 || start.Year() > 2100 {
		r.addError(n, field, fmt.Sprintf("%.40q is not a time from 2000 to 2100 with a zone, such as 2031-01-31T18:00:00Z", n.Value))
	}
	return start
}

func (r testReader) readStep(n *yaml.Node, field string) Step {
	step := Step{Line: n.Line, Repeat: 1}
	entries := r.readMapping(n, field, "advance", "request", "repeat", "settle", "expect")
	if advance := entries["advance"]; advance != nil {
		step.Advance = r.readDuration(advance, field+".advance")
	}
	if request := entries["request"]; request != nil {
		step.Request = r.readBody(request, field+".request")
	} else if entries["repeat"] != nil || entries["expect"] != nil {
		r.addError(n, field+".request", "missing: `repeat` and `expect` belong in the step that has the request")
	}
	if settlement := entries["settle"]; settlement != nil {
		step.Settlement = r.readBody(settlement, field+".settle")
	}
	if repeat := entries["repeat"]; repeat != nil {
		step.Repeat = int(r.readInteger(repeat, field+".repeat", 1, rule.MaxTestRepeat))
	}
	if expect := entries["expect"]; expect != nil {
		step.Expectations = r.readExpectations(expect, field+".expect", step.Repeat)
	}
	return step
}

func (r testReader) readDuration(n *yaml.Node, field string) time.Duration {
	window, err := rule.ParseWindow(n.Value)
	if err != nil || window.IsCalendar() {
		r.addError(n, field, fmt.Sprintf("%.40q is not a duration from %s to %s, such as 30s, 1m or 31d",
			n.Value, rule.FormatWindow(rule.MinWindow), rule.FormatWindow(rule.MaxWindow)))
		return 0
	}
	return window.Length()
}

func (r testReader) readInteger(n *yaml.Node, field string, minValue, maxValue int64) int64 {
	c := converter{source: ruleSource{file: r.file}}
	c.writeNumber(n, field, asCount)
	r.addErrors(c.errors...)
	number, err := strconv.ParseFloat(c.json.String(), 64)
	if c.errors == nil && (err != nil || number != float64(int64(number)) || int64(number) < minValue || int64(number) > maxValue) {
		r.addError(n, field, fmt.Sprintf("expected a whole number from %d to %d, not %.40q", minValue, maxValue, n.Value))
	}
	return int64(number)
}

// bodyFieldTypes has the fields of a check or a settlement that are not text.
var bodyFieldTypes = map[string]valueType{
	"cost": asCount, "status": asCount, "units": asCount, "estimate": asData, "peek": asData, "preflight": asData, "want_ticket": asData,
}

func (r testReader) readBody(n *yaml.Node, field string) []byte {
	if n.Kind != yaml.MappingNode {
		r.addError(n, field, "expected a mapping, such as {} or {cost: 1}")
	}
	c := converter{source: ruleSource{file: r.file}}
	c.json.ObjStart()
	for name, value := range yamldoc.Entries(n) {
		c.json.FieldStart(name.Value)
		c.writeNode(value, field+"."+name.Value, cmp.Or(bodyFieldTypes[name.Value], asText))
	}
	c.json.ObjEnd()
	r.addErrors(c.errors...)
	return c.json.Bytes()
}

func (r testReader) readExpectations(n *yaml.Node, field string, repeat int) (expectations []Expectation) {
	names := []string{"allowed", "rule", "reason", "limit", "remaining", "retry_after_seconds"}
	entries := r.readMapping(n, field, names...)
	for _, name := range names {
		value := entries[name]
		if value == nil {
			continue
		}
		expectation := Expectation{Line: value.Line, Field: name}
		switch {
		case name == "rule" || name == "reason":
			expectation.Value = r.readText(value, field+"."+name)
		case name == "allowed" && strings.EqualFold(value.Value, "true"):
			expectation.Value = strconv.Itoa(repeat)
		case name == "allowed" && strings.EqualFold(value.Value, "false"):
			expectation.Value = "0"
		default:
			expectation.Value = strconv.FormatInt(r.readInteger(value, field+"."+name, 0, rule.MaxLimit), 10)
		}
		expectations = append(expectations, expectation)
	}
	return expectations
}
