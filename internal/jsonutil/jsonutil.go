// Package jsonutil reads parts of JSON documents that other programs wrote, without decoding the rest.
package jsonutil

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"slices"
)

// Lenient accepts what the parsers of JavaScript and Python do: repeated names and unpaired surrogates.
var Lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// Whitespace has the characters that JSON allows between tokens.
const Whitespace = " \t\r\n"

// IsBlank reports whether text has only [Whitespace].
func IsBlank(text []byte) bool { return len(bytes.TrimLeft(text, Whitespace)) == 0 }

// ErrNotObject is the error of [VisitMembers] for any other value.
var ErrNotObject = errors.New("expected a JSON object")

// NewDecoder returns a lenient decoder whose values share the memory of document.
func NewDecoder(document []byte) *jsontext.Decoder {
	return jsontext.NewDecoder(bytes.NewBuffer(document), Lenient)
}

// Member is a member of an object.
type Member struct {
	Name  string
	Value jsontext.Value
	// start is the offset after the previous member or the opening brace, and end the offset after Value.
	start, end int
}

// VisitMembers calls visit for each member of the object at the start of document, up to a syntax error.
// It returns the bytes after the object.
func VisitMembers(document []byte, visit func(Member)) (rest []byte, err error) {
	return ScanMembers(document, SkipValue, visit)
}

// SkipValue is the readValue of [ScanMembers] that only validates.
func SkipValue(_ string, decoder *jsontext.Decoder) error {
	_, err := decoder.ReadValue() // faster than Decoder.SkipValue, which reads token by token
	return err
}

// ScanMembers is [VisitMembers] for a caller that examines values in the same pass. Before each member is visited,
// readValue must consume exactly its value.
func ScanMembers(document []byte, readValue func(name string, decoder *jsontext.Decoder) error, visit func(Member)) (rest []byte, err error) {
	decoder := NewDecoder(document)
	if token, err := decoder.ReadToken(); err != nil || token.Kind() != '{' {
		return nil, ErrNotObject
	}
	for {
		member := Member{start: int(decoder.InputOffset())}
		token, err := decoder.ReadToken()
		if err != nil {
			return nil, err
		}
		if token.Kind() == '}' {
			return document[decoder.InputOffset():], nil
		}
		member.Name = token.String()
		nameEnd := decoder.InputOffset()
		if err := readValue(member.Name, decoder); err != nil {
			return nil, err
		}
		member.end = int(decoder.InputOffset())
		member.Value = bytes.TrimLeft(document[nameEnd:member.end], Whitespace+":")
		visit(member)
	}
}

// RemoveFrom returns a copy of document, from which m was read, without m.
func (m Member) RemoveFrom(document []byte) []byte {
	before, after := document[:m.start], document[m.end:]
	if isFirst := bytes.HasSuffix(before, []byte("{")); isFirst {
		after = bytes.TrimPrefix(bytes.TrimSpace(after), []byte(","))
	}
	return slices.Concat(before, after)
}

// ReplaceIn returns a copy of document, from which m was read, in which m has another value.
func (m Member) ReplaceIn(document, value []byte) []byte {
	return slices.Concat(document[:m.end-len(m.Value)], value, document[m.end:])
}

// FormatScalar returns the text of a valid string, number or boolean, or of an array of one. For any other
// value it returns "".
func FormatScalar(value jsontext.Value) string {
	switch value.Kind() {
	case '"':
		text, _ := jsontext.AppendUnquote(nil, value) // it replaces invalid UTF-8, and also reports it
		return string(text)
	case '0', 't', 'f':
		return string(value)
	case '[':
		var elements [1]jsontext.Value
		if json.Unmarshal(value, &elements, Lenient) == nil && elements[0].Kind() != '[' {
			return FormatScalar(elements[0])
		}
	}
	return ""
}
