package rulefile

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/weir-limiter/weir/internal/yamldoc"
	"github.com/weir-limiter/weir/rule"
)

// Marshal writes rules as a YAML file, which [Parse] reads back to equal rules.
func Marshal(rules []rule.Rule) ([]byte, error) {
	if len(rules) == 0 {
		return []byte("rules: []\n"), nil
	}
	file := []byte("rules:")
	for _, r := range rules {
		text, err := MarshalRule(r)
		if err != nil {
			return nil, err
		}
		file = appendIndented(file, text, "\n  - ", "    ")
	}
	return file, nil
}

func appendIndented(file, text []byte, prefix, laterPrefix string) []byte {
	for line := range bytes.Lines(text) {
		file = append(file, prefix...)
		file = append(file, line...)
		prefix = laterPrefix
	}
	return file
}

// overrideChunkSize is small because the encoder retains kilobytes per override until its document ends.
const overrideChunkSize = 100

// MarshalRule writes one rule as YAML, for [ParseRule].
func MarshalRule(r rule.Rule) ([]byte, error) {
	overrides := r.ListOverrides()
	if len(overrides) == 0 {
		return encodeYAML(r)
	}
	text, err := encodeYAML(r.WithOverrides(nil))
	if err != nil {
		return nil, err
	}
	text = append(text, "overrides:\n"...)
	for chunk := range slices.Chunk(overrides, overrideChunkSize) {
		list, err := encodeYAML(chunk)
		if err != nil {
			return nil, err
		}
		text = appendIndented(text, list, "  ", "  ")
	}
	return text, nil
}

func encodeYAML[T rule.Rule | []rule.PackedOverride](value T) ([]byte, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	root := yamldoc.FromJSON(text)
	for _, child := range root.Content {
		setFlowStyles(child)
	}
	quoteAmbiguousScalars(root)
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(root); err != nil {
		return nil, err
	}
	err = encoder.Close()
	return out.Bytes(), err
}

// maxInlineValues is the number of short values that fit a line of about 120 columns.
const maxInlineValues = 16

// setFlowStyles puts a small value on one line, and each entry of a large value or a list of mappings on its own.
func setFlowStyles(n *yaml.Node) {
	isMappingList := n.Kind == yaml.SequenceNode && len(n.Content) > 0 && n.Content[0].Kind == yaml.MappingNode
	if !isMappingList && countValues(n) <= maxInlineValues {
		n.Style = yaml.FlowStyle
		return
	}
	for _, child := range n.Content {
		setFlowStyles(child)
	}
}

func countValues(n *yaml.Node) int {
	if n.Kind == yaml.ScalarNode {
		return 1
	}
	count := 0
	for _, child := range n.Content {
		count += countValues(child)
	}
	return count
}

// ambiguousScalar matches strings that the encoder would write on several lines, or unquoted although YAML 1.1
// parsers read them as a boolean, a merge key or a base-60 number.
var ambiguousScalar = regexp.MustCompile(`(?i)^(y|n|yes|no|on|off|<<|=|[\d:.]+:[\d.]+)$|[\n\x{2028}\x{2029}]`)

func quoteAmbiguousScalars(n *yaml.Node) {
	if n.Tag == "!!str" && ambiguousScalar.MatchString(n.Value) {
		n.Style = yaml.DoubleQuotedStyle
	}
	for _, child := range n.Content {
		quoteAmbiguousScalars(child)
	}
}
