package yamldoc

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"

	"go.yaml.in/yaml/v3"
)

// FromJSON builds the tree of valid JSON. The YAML parser rejects some valid JSON, such as surrogate pairs.
func FromJSON(data []byte) *yaml.Node {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	stack := []*yaml.Node{{}}
	line := 1
	var scannedOffset int64
	for token, err := decoder.Token(); err == nil; token, err = decoder.Token() {
		if token == json.Delim('}') || token == json.Delim(']') {
			stack = stack[:len(stack)-1]
			continue
		}
		line += bytes.Count(data[scannedOffset:decoder.InputOffset()], []byte("\n"))
		scannedOffset = decoder.InputOffset()
		node := newNode(token)
		node.Line = line
		parent := stack[len(stack)-1]
		parent.Content = append(parent.Content, node)
		if node.Kind != yaml.ScalarNode {
			stack = append(stack, node)
		}
	}
	return stack[0].Content[0]
}

func newNode(token json.Token) *yaml.Node {
	switch token := token.(type) {
	case json.Delim:
		if token == '{' {
			return &yaml.Node{Kind: yaml.MappingNode}
		}
		return &yaml.Node{Kind: yaml.SequenceNode}
	case string:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: token}
	case nil:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: "null"}
	default:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(token)}
	}
}

// ToJSON encodes a tree from [Load]. A scalar has the type that YAML gives it if that is null, a boolean or a finite
// number, and is otherwise a string.
func ToJSON(n *yaml.Node) []byte {
	encoded, _ := json.Marshal(decodeValue(n)) // decodeValue returns only what JSON can represent
	return encoded
}

func decodeValue(n *yaml.Node) any {
	switch n.Kind {
	case yaml.MappingNode:
		object := map[string]any{}
		for name, value := range Entries(n) {
			object[name.Value] = decodeValue(value)
		}
		return object
	case yaml.SequenceNode:
		list := make([]any, len(n.Content))
		for i, item := range n.Content {
			list[i] = decodeValue(item)
		}
		return list
	}
	var value any
	if n.ShortTag() == "!!timestamp" || n.Decode(&value) != nil {
		return n.Value
	}
	if number, isFloat := value.(float64); isFloat && (math.IsNaN(number) || math.IsInf(number, 0)) {
		return n.Value
	}
	return value
}
