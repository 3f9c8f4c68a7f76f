// Package rulefile reads and writes rules as YAML or JSON files. Its errors are [Errors], with file, line and field.
//
// The rules that it returns are normalized except for credentials, which the holder of the fleet's secret converts to
// fingerprints.
package rulefile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/weir-limiter/weir/internal/yamldoc"
	"github.com/weir-limiter/weir/rule"
)

// formatVersion is the required value of a file's optional `version`.
const formatVersion = "1"

// Parse reads the rules of one file. name is used only in messages.
func Parse(name string, data []byte) ([]rule.Rule, error) {
	rules, _, err := ParseAll([]File{{name, data}})
	return rules, err
}

// ParseAll reads several files as one set. The warnings are those of [rule.CollectWarnings].
func ParseAll(files []File) (rules []rule.Rule, warnings Errors, err error) {
	rules, _, warnings, err = ParseTests(files)
	return rules, warnings, err
}

func (p *parser) parseFiles(files []File) (rules []rule.Rule, warnings Errors, err error) {
	for _, file := range files {
		for _, document := range p.loadDocuments(file) {
			p.parseDocument(file.Name, document)
		}
	}
	if len(p.errors) == 0 && len(files) > 0 && !p.hasRulesField { // applying only tests would prune every rule
		p.addErrors(Error{File: files[0].Name, Field: "rules", Problem: "missing: the files have only tests; add the files with the rules"})
	}
	if len(p.errors) == 0 {
		p.validateSet()
	}
	if err := p.toError(); err != nil {
		return nil, nil, err
	}
	return p.rules, p.locateInSet(rule.CollectWarnings(p.rules)), nil
}

// ParseRule reads one rule, written alone or as a file that holds only it.
func ParseRule(data []byte) (rule.Rule, error) { return new(parser).parseSingleRule(data) }

// DecodeRule is like [ParseRule], but checks only syntax and types, so it accepts a rule that is still incomplete.
func DecodeRule(data []byte) (rule.Rule, error) {
	return (&parser{skipValidation: true}).parseSingleRule(data)
}

func (p *parser) parseSingleRule(data []byte) (rule.Rule, error) {
	for _, document := range p.loadDocuments(File{Data: data}) {
		if yamldoc.Get(document, "rules") != nil {
			p.parseDocument("", document)
		} else {
			p.parseRule(ruleSource{node: document})
		}
	}
	if err := p.toError(); err != nil {
		return rule.Rule{}, err
	}
	if len(p.rules) != 1 {
		return rule.Rule{}, Errors{{Problem: fmt.Sprintf("expected one rule, found %d", len(p.rules))}}
	}
	return p.rules[0], nil
}

type parser struct {
	skipValidation bool

	rules   []rule.Rule
	sources []ruleSource // of each of rules
	tests   []Test
	errors  Errors

	hasRulesField bool
}

func (p *parser) addErrors(fieldErrors ...Error) { p.errors = append(p.errors, fieldErrors...) }

func (p *parser) toError() error {
	if len(p.errors) == 0 {
		return nil
	}
	return p.errors[:min(len(p.errors), rule.MaxErrors)]
}

// loadDocuments rejects an empty file, the usual result of a failed download or template, which would prune every rule.
func (p *parser) loadDocuments(file File) []*yaml.Node {
	documents, err := yamldoc.Load(file.Data)
	if err != nil {
		p.addErrors(Error{File: file.Name, Line: err.Line, Problem: err.Problem})
	} else if len(documents) == 0 {
		p.addErrors(Error{File: file.Name, Problem: "is empty: write `rules:` and a list of rules, or `rules: []` for none"})
	}
	return documents
}

func (p *parser) parseDocument(file string, root *yaml.Node) {
	list := yamldoc.Get(root, "rules")
	tests := yamldoc.Get(root, "tests")
	if list == nil && tests == nil {
		p.addErrors(Error{file, root.Line, "rules", "missing: " + getMissingRulesHint(root)})
		return
	}
	for name, value := range yamldoc.Entries(root) {
		if problem := validateTopLevelField(name.Value, value, root); problem != "" {
			p.addErrors(Error{file, name.Line, name.Value, problem})
		}
	}
	if tests != nil && tests.Kind == yaml.SequenceNode {
		testReader{p, file}.readTests(tests)
	}
	if list == nil {
		return
	}
	p.hasRulesField = true
	for i := 0; list.Kind == yaml.SequenceNode && i < len(list.Content) && len(p.errors) < rule.MaxErrors; i++ {
		p.parseRule(ruleSource{file, fmt.Sprintf("rules[%d]", i), list.Content[i]})
	}
}

func getMissingRulesHint(root *yaml.Node) string {
	if yamldoc.Get(root, "descriptors") != nil {
		return "this is an Envoy ratelimit configuration: convert it with `weir import envoy`"
	}
	return "a file starts with `rules:`, and each rule under it with a dash"
}

func validateTopLevelField(name string, value, root *yaml.Node) string {
	isList := name == "rules" || name == "tests"
	switch {
	case isList && value != yamldoc.Get(root, name):
		return "given twice: join the lists, or put --- between them"
	case isList && value.Kind != yaml.SequenceNode:
		return "expected a list: start each " + strings.TrimSuffix(name, "s") + " with a dash, or write [] for none"
	case name == "version" && value.Value != formatVersion:
		return "this release reads version " + formatVersion + " of the format: upgrade Weir"
	case isList, slices.Contains([]string{"version", "revision", "$schema"}, name), strings.HasPrefix(name, "x-"), containsAnchor(value):
		return ""
	}
	return "unknown field: beside `rules` and `tests`, a file may hold only anchors and fields that start with x-; check the indentation"
}

func containsAnchor(n *yaml.Node) bool {
	return n.Anchor != "" || slices.ContainsFunc(n.Content, func(child *yaml.Node) bool { return child.Anchor != "" })
}

func (p *parser) parseRule(source ruleSource) {
	text, fieldErrors := toJSON(source)
	var r rule.Rule
	err := r.UnmarshalJSON(text)
	if err == nil && fieldErrors == nil && !p.skipValidation {
		r, err = r.Normalize(nil)
	}
	p.addErrors(append(fieldErrors, source.locateErrors(err)...)...)
	if err == nil {
		p.rules = append(p.rules, r)
		p.sources = append(p.sources, source)
	}
}

// validateSet validates the constraints between rules.
func (p *parser) validateSet() {
	first := make(map[string]ruleSource, len(p.rules))
	withoutOverrides := slices.Clone(p.rules)
	for i, source := range p.sources {
		id := p.rules[i].ID
		if earlier, isDuplicate := first[id]; isDuplicate {
			problem := fmt.Sprintf("%q is also the id of the rule at %s:%d: rename or remove one", id, earlier.file, earlier.node.Line)
			p.addErrors(source.newError(findLine(source.node, "id"), "id", problem))
		}
		first[id] = source
		withoutOverrides[i].Overrides = nil // they are already normalized
	}
	if len(p.errors) == 0 {
		_, err := rule.NormalizeAll(withoutOverrides, nil)
		fieldErrors, _ := errors.AsType[rule.FieldErrors](err)
		p.addErrors(p.locateInSet(fieldErrors)...)
	}
}

// locateInSet adds the file and line to errors whose paths, like rules[3].limit, index the rules of all files.
func (p *parser) locateInSet(fieldErrors rule.FieldErrors) (located Errors) {
	for _, problem := range fieldErrors {
		if index, field, found := cutIndex(strings.TrimPrefix(problem.Field, "rules")); found {
			located = append(located, p.sources[index].locateErrors(rule.FieldErrors{{Field: field, Problem: problem.Problem}})...)
		} else {
			located = append(located, Error{Field: problem.Field, Problem: problem.Problem})
		}
	}
	return located
}
