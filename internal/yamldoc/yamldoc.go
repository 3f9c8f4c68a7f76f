// Package yamldoc reads YAML or JSON into trees that are safe to walk: aliases and merges are resolved, and size
// and depth are bounded. Every node has its line number.
package yamldoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// Size limits of one file.
const (
	MaxBytes = 64 << 20
	maxDepth = 100
	// maxAliasGrowth is the number of values that aliases may add, about as many as a file of MaxBytes holds. A long
	// string counts as one per 16 bytes.
	maxAliasGrowth = 2_000_000
)

// Error is an error in a file as a whole. Line is 0 if it is unknown.
type Error struct {
	Line    int
	Problem string
}

// Load returns the root of each document that is not empty. The text is UTF-8, or UTF-16 with a byte order mark.
func Load(data []byte) ([]*yaml.Node, *Error) {
	if len(data) > MaxBytes {
		return nil, &Error{0, fmt.Sprintf("the file is larger than %d MiB: split it into several", MaxBytes>>20)}
	}
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	roots, err := parseDocuments(data)
	if err != nil {
		return nil, newSyntaxError(err, data)
	}
	r := resolver{anchored: map[*yaml.Node]treeSize{}}
	for _, root := range roots {
		if _, err := r.resolveAliases(root, 1); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(roots, IsNull), nil
}

func parseDocuments(data []byte) ([]*yaml.Node, error) {
	if utf8.Valid(data) && json.Valid(data) {
		return []*yaml.Node{FromJSON(data)}, nil
	}
	var roots []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		roots = append(roots, document.Content...)
	}
}

var syntaxMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

// syntaxHints maps substrings of the parser's messages to the usual fix.
var syntaxHints = [][2]string{
	{"UTF-8", "save the file as UTF-8"},
	{"control characters", "save the file as UTF-8 text"},
	{"tab character", "indent with spaces"},
	{"cannot start any token", "indent with spaces, not tabs, and quote a value that starts with @, % or `"},
	{"alphabetic or numeric", `quote a value that starts with * or &, as in "*"`},
	{"unknown anchor", "define the anchor first, or quote a value that starts with *"},
	{"mapping values are not allowed", "check the indentation, and quote a value that holds a colon and a space"},
	{"did not find expected", "check the indentation, brackets and quotes from here on"},
}

// pasteArtifacts matches what copying from a web page leaves in a file. The parser reports these at a later line,
// with an unrelated message.
var pasteArtifacts = []struct {
	pattern *regexp.Regexp
	hint    string
}{
	{regexp.MustCompile("(?m)^```"), "remove the Markdown fence"},
	{regexp.MustCompile(`(?m)^[ \t]*(//|/\*)`), "start a comment with #"},
	{regexp.MustCompile(`(?m)^[ -]*([\w.]+:)?\x{A0}`), "replace the no-break space with a plain one"},
}

func newSyntaxError(err error, data []byte) *Error {
	for _, artifact := range pasteArtifacts {
		if at := artifact.pattern.FindIndex(data); at != nil {
			return &Error{1 + bytes.Count(data[:at[0]], []byte("\n")), "not valid YAML or JSON: " + artifact.hint}
		}
	}
	parts := syntaxMessage.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1])
	problem := "not valid YAML or JSON: " + parts[2]
	if strings.Contains(problem, "UTF-8") {
		line = 1 + slices.IndexFunc(bytes.Split(data, []byte("\n")), func(text []byte) bool { return !utf8.Valid(text) })
	}
	for _, hint := range syntaxHints {
		if strings.Contains(problem, hint[0]) {
			return &Error{line, problem + "; " + hint[1]}
		}
	}
	return &Error{line, problem}
}

// treeSize is the size of a tree with its aliases expanded.
type treeSize struct{ valueCount, height int }

type resolver struct {
	anchored map[*yaml.Node]treeSize // of the anchors that are complete
	growth   int
}

var supportedTags = []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!timestamp", "!!map", "!!seq", "!!merge"}

// resolveAliases replaces each alias under n by its anchor's node, which is shared and not copied.
func (r *resolver) resolveAliases(n *yaml.Node, depth int) (treeSize, *Error) {
	total := treeSize{valueCount: 1 + len(n.Value)/16, height: 1}
	if n.Kind == yaml.AliasNode {
		var complete bool
		total, complete = r.anchored[n.Alias]
		if !complete {
			return total, &Error{n.Line, "an alias is inside the anchor that it names: remove it"}
		}
		r.growth += total.valueCount
		if r.growth > maxAliasGrowth {
			return total, &Error{n.Line, fmt.Sprintf("aliases expand to more than %d values: use fewer or smaller ones", maxAliasGrowth)}
		}
	} else if !slices.Contains(supportedTags, n.ShortTag()) {
		return total, &Error{n.Line, "a value that starts with ! is a YAML tag, and tags are not supported: quote it or remove it"}
	}
	if depth+total.height > maxDepth+1 {
		return total, &Error{n.Line, fmt.Sprintf("nested more than %d levels deep", maxDepth)}
	}
	for i, child := range n.Content {
		childSize, err := r.resolveAliases(child, depth+1)
		if err != nil {
			return total, err
		}
		total = treeSize{total.valueCount + childSize.valueCount, max(total.height, childSize.height+1)}
		if child.Kind == yaml.AliasNode {
			n.Content[i] = child.Alias
		}
	}
	if n.Anchor != "" {
		r.anchored[n] = total
	}
	if n.Kind == yaml.MappingNode {
		return total, applyMergeKeys(n)
	}
	return total, nil
}

// applyMergeKeys applies a mapping's << entries. Its own entries win, then those of earlier sources.
func applyMergeKeys(n *yaml.Node) *Error {
	var sources []*yaml.Node
	own := n.Content[:0]
	for name, value := range Entries(n) {
		switch {
		case name.Kind != yaml.ScalarNode:
			return &Error{name.Line, "a list or a mapping is used as a name: if this is a {{template}}, render it first"}
		case name.Tag != "!!merge":
			own = append(own, name, value)
		case value.Kind == yaml.SequenceNode:
			sources = append(sources, value.Content...)
		default:
			sources = append(sources, value)
		}
	}
	n.Content = own
	if len(sources) == 0 {
		return nil
	}
	seen := map[string]bool{}
	for name := range Entries(n) {
		seen[name.Value] = true
	}
	for _, source := range sources {
		if source.Kind != yaml.MappingNode {
			return &Error{n.Line, "<< merges mappings only: give it an alias of one, such as *defaults"}
		}
		inherited := len(n.Content)
		for name, value := range Entries(source) {
			if !seen[name.Value] {
				n.Content = append(n.Content, name, value)
			}
		}
		for i := inherited; i < len(n.Content); i += 2 {
			seen[n.Content[i].Value] = true
		}
	}
	return nil
}

// Entries yields the names and values of a mapping, repeats included, and nothing for any other node.
func Entries(n *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(name, value *yaml.Node) bool) {
		for i := 0; n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
			if !yield(n.Content[i], n.Content[i+1]) {
				return
			}
		}
	}
}

// Get returns the value of a mapping's entry, or nil.
func Get(n *yaml.Node, name string) *yaml.Node {
	for key, value := range Entries(n) {
		if key.Value == name {
			return value
		}
	}
	return nil
}

// IsNull reports whether n is missing, empty or null.
func IsNull(n *yaml.Node) bool {
	return n == nil || n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null"
}
