package envoy

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/weir-limiter/weir/internal/yamldoc"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/rule/rulefile"
)

// diagnostics collects the errors that stop an import, and the warnings that do not.
type diagnostics struct{ errors, warnings rulefile.Errors }

func (d *diagnostics) addError(location rulefile.Error, format string, args ...any) {
	d.errors = appendDiagnostic(d.errors, location, fmt.Sprintf(format, args...))
}

func appendDiagnostic(list rulefile.Errors, location rulefile.Error, message string) rulefile.Errors {
	if len(list) >= rule.MaxErrors {
		return list
	}
	location.Problem = message
	return append(list, location)
}

// cursor is a node of a configuration with its location. The node is nil if it is absent or null.
type cursor struct {
	*diagnostics
	node     *yaml.Node
	location rulefile.Error
	// inHelmValues says that the configuration is nested in a file whose strings Helm may expand as templates.
	inHelmValues bool
}

func (c cursor) fail(format string, args ...any) { c.addError(c.location, format, args...) }

func (c cursor) warn(message string) { c.warnings = appendDiagnostic(c.warnings, c.location, message) }

// descend returns the cursor of a child, whose field path is that of c followed by step.
func (c cursor) descend(step string, child *yaml.Node, line int) cursor {
	c.location.Field = strings.TrimPrefix(c.location.Field+step, ".")
	c.location.Line = line
	c.node = child
	if yamldoc.IsNull(child) {
		c.node = nil
	}
	return c
}

// iterateFields yields the entries of a mapping, and nothing for another node.
func (c cursor) iterateFields() iter.Seq2[string, cursor] {
	return func(yield func(string, cursor) bool) {
		if c.node == nil {
			return
		}
		for name, value := range yamldoc.Entries(c.node) {
			if !yield(name.Value, c.descend("."+name.Value, value, name.Line)) {
				return
			}
		}
	}
}

func (c cursor) getField(name string) cursor {
	for fieldName, field := range c.iterateFields() {
		if fieldName == name {
			return field
		}
	}
	return c.descend("."+name, nil, c.location.Line)
}

// expectKind reports whether the node is present and of that kind. Another kind is an error.
func (c cursor) expectKind(kind yaml.Kind, expected string) bool {
	if c.node != nil && c.node.Kind != kind {
		c.fail("expected %s", expected)
	}
	return c.node != nil && c.node.Kind == kind
}

// expectMapping reports whether the node is a mapping, and validates its field names.
func (c cursor) expectMapping(fields []string) bool {
	if !c.expectKind(yaml.MappingNode, "a mapping, with fields such as "+fields[0]) {
		return false
	}
	seen := map[string]bool{}
	for name, field := range c.iterateFields() {
		switch {
		case seen[name]:
			field.fail("given twice: keep one")
		case !slices.Contains(allFields, name):
			field.fail("unknown field: %s", rule.SuggestName(name, fields))
		case !slices.Contains(fields, name):
			field.warn("is at a level where Envoy ignores it, so it is ignored here too: check its indentation")
		}
		seen[name] = true
	}
	return true
}

func (c cursor) readList() (items []cursor) {
	if c.expectKind(yaml.SequenceNode, "a list") {
		for i, item := range c.node.Content {
			items = append(items, c.descend(fmt.Sprintf("[%d]", i), item, item.Line))
		}
	}
	return items
}

func (c cursor) readString() string {
	if !c.expectKind(yaml.ScalarNode, "text") {
		return ""
	}
	if c.inHelmValues && strings.Contains(c.node.Value, "{{") {
		c.fail("contains a template: %s", helmAdvice)
	}
	return c.node.Value
}

// readName reads a domain or a key.
func (c cursor) readName() string {
	name := c.readString()
	if name == "" {
		c.fail("missing or empty: Envoy requires it")
	} else if isWildcard(name) {
		c.fail("a * here cannot be imported: wildcards work in values only")
	}
	return name
}

func (c cursor) readBool() (value bool) {
	if c.node != nil && c.node.Decode(&value) != nil {
		c.fail("expected true or false")
	}
	return value
}
