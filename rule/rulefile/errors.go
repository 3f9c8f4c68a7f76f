package rulefile

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/weir-limiter/weir/internal/yamldoc"
	"github.com/weir-limiter/weir/rule"
)

// Error is one error or warning in a file. File, Line and Field are zero where they don't apply.
type Error struct {
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Field   string `json:"field,omitempty"`
	Problem string `json:"problem"`
}

// Error writes "file:line: field: problem", which editors can jump to.
func (e Error) Error() string {
	location := e.File
	if e.Line > 0 && location != "" {
		location += ":" + strconv.Itoa(e.Line)
	} else if e.Line > 0 {
		location = "line " + strconv.Itoa(e.Line)
	}
	return strings.Join(slices.DeleteFunc([]string{location, e.Field, e.Problem}, func(part string) bool { return part == "" }), ": ")
}

// Errors is a list of at most [rule.MaxErrors] errors. Its text has one per line.
type Errors []Error

func (errs Errors) Error() string {
	lines := make([]string, len(errs))
	for i, e := range errs {
		lines[i] = e.Error()
	}
	return strings.Join(lines, "\n")
}

// ruleSource is the location of a rule.
type ruleSource struct {
	file string
	// field is the rule's own path, such as rules[3]. It is empty for a rule that is a whole document.
	field string
	node  *yaml.Node
}

// locateErrors adds the file and line to each of a rule's [rule.FieldErrors], and sorts them by line.
func (s ruleSource) locateErrors(err error) Errors {
	fieldErrors, _ := errors.AsType[rule.FieldErrors](err)
	located := make(Errors, len(fieldErrors))
	for i, problem := range fieldErrors {
		located[i] = s.newError(findLine(s.node, problem.Field), problem.Field, problem.Problem)
	}
	slices.SortStableFunc(located, func(a, b Error) int { return cmp.Compare(a.Line, b.Line) })
	return located
}

func (s ruleSource) newError(line int, field, problem string) Error {
	if s.field != "" && field != "" {
		field = "." + field
	}
	return Error{s.file, line, s.field + field, problem}
}

// findLine returns the line of the deepest existing node on a path such as overrides[2].match.ip.
func findLine(n *yaml.Node, path string) int {
	line := n.Line
	for path != "" {
		if index, rest, isIndex := cutIndex(path); isIndex {
			if n.Kind == yaml.SequenceNode && index < len(n.Content) {
				n = n.Content[index]
				line = n.Line
			}
			path = rest
			continue
		}
		name, value := findPrefixEntry(n, path)
		if name == nil {
			break
		}
		n = value
		line = name.Line
		path = strings.TrimPrefix(path[len(name.Value):], ".")
	}
	return line
}

// cutIndex splits "[3].limit" into 3 and "limit".
func cutIndex(path string) (index int, rest string, found bool) {
	digits, rest, _ := strings.Cut(path, "]")
	index, err := strconv.Atoi(strings.TrimPrefix(digits, "["))
	return index, strings.TrimPrefix(rest, "."), err == nil && index >= 0 && strings.HasPrefix(path, "[")
}

// findPrefixEntry returns the entry whose name is a prefix of path. Names may contain dots, so the longest wins, then
// the last.
func findPrefixEntry(n *yaml.Node, path string) (name, value *yaml.Node) {
	for candidate, child := range yamldoc.Entries(n) {
		rest, isPrefix := strings.CutPrefix(path, candidate.Value)
		endsAtSeparator := rest == "" || rest[0] == '.' || rest[0] == '['
		if isPrefix && endsAtSeparator && (name == nil || len(candidate.Value) >= len(name.Value)) {
			name, value = candidate, child
		}
	}
	return name, value
}
