package rule

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-faster/jx"
)

// jsonReader decodes JSON strictly, and continues after an error so that one reply reports them all. The syntax is
// validated beforehand, so the decoder's own errors are ignored.
type jsonReader struct {
	validator
	decoder *jx.Decoder
	// packsOverrides selects the form in which a rule receives its overrides.
	packsOverrides bool
}

// readJSON stores the result of read in target, unless there is an error.
func readJSON[T any](data []byte, target *T, read func(*jsonReader) T) error {
	if !utf8.Valid(data) {
		return FieldErrors{{Problem: "the text is not UTF-8: save it in that encoding"}}
	}
	if !jx.Valid(data) {
		return FieldErrors{{Problem: describeSyntaxError(data)}}
	}
	r := jsonReader{decoder: jx.DecodeBytes(data)}
	value := read(&r)
	if len(r.errors) == 0 {
		*target = value
	}
	return r.toError()
}

func describeSyntaxError(data []byte) string {
	syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage)))
	if !ok {
		return "not valid JSON"
	}
	line := 1 + bytes.Count(data[:syntax.Offset], []byte("\n"))
	return "not valid JSON at line " + strconv.Itoa(line) + ": " + syntax.Error()
}

var jsonTypeNames = map[jx.Type]string{
	jx.String: "text", jx.Number: "a number", jx.Null: "nothing", jx.Bool: "true or false", jx.Array: "a list", jx.Object: "a mapping",
}

// expectType reports whether the next value has that type. If not, it records an error and skips the value.
func (r *jsonReader) expectType(kind jx.Type, expected string) bool {
	found := r.decoder.Next()
	if found != kind {
		r.fail("expected %s, found %s", expected, jsonTypeNames[found])
		r.skipValue()
	}
	return found == kind
}

func (r *jsonReader) skipValue() { _ = r.decoder.Skip() }

// readEntries calls read for each entry of an object. read must consume the value.
func (r *jsonReader) readEntries(expected string, read func(name string)) bool {
	if !r.expectType(jx.Object, expected) {
		return false
	}
	_ = r.decoder.Obj(func(_ *jx.Decoder, name string) error {
		if r.isFull() {
			r.skipValue()
		} else {
			read(name)
		}
		return nil
	})
	return true
}

// objectSpec describes the fields of one kind of object.
type objectSpec struct {
	expected string
	names    []string
	// required maps each required field to the hint in its error.
	required map[string]string
}

func newObjectSpec[T any](expected string, required map[string]string) *objectSpec {
	s := &objectSpec{expected: expected, required: required}
	for field := range reflect.TypeFor[T]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.IsExported() {
			s.names = append(s.names, name)
		}
	}
	return s
}

// readFields calls read for each field of an object that is known, not repeated and not null.
func (r *jsonReader) readFields(s *objectSpec, read func(name string)) {
	var seen, given uint64
	isMapping := r.readEntries(s.expected, func(name string) {
		r.inField(name, func() {
			bit := s.findBit(name)
			switch {
			case bit == 0:
				r.fail("unknown field: %s", SuggestName(name, s.names))
			case seen&bit != 0:
				r.fail("given twice: keep one")
			case r.decoder.Next() != jx.Null:
				seen |= bit
				given |= bit
				read(name)
				return
			}
			seen |= bit
			r.skipValue()
		})
	})
	for i, name := range s.names {
		if isMapping && given&(1<<i) == 0 && s.required[name] != "" {
			r.failField(name, "missing: %s", s.required[name])
		}
	}
}

func (s *objectSpec) findBit(name string) uint64 {
	for i, known := range s.names {
		if known == name {
			return 1 << i
		}
	}
	return 0
}

// readList reads a list of at most maxCount entries. The result is never nil.
func readList[T any](r *jsonReader, maxCount int, read func(*jsonReader) T) []T {
	list := []T{}
	if !r.expectType(jx.Array, "a list") {
		return list
	}
	count := 0
	_ = r.decoder.Arr(func(*jx.Decoder) error {
		count++
		if count > maxCount || r.isFull() {
			r.skipValue()
		} else {
			r.atIndex(len(list), func() { list = append(list, read(r)) })
		}
		return nil
	})
	r.validateCount(count, maxCount, "entries")
	return list
}

// readOneOrMore reads a list, or a single entry in place of one.
func readOneOrMore[T any](r *jsonReader, maxCount int, read func(*jsonReader) T) []T {
	if r.decoder.Next() == jx.Array {
		return readList(r, maxCount, read)
	}
	return []T{read(r)}
}

func (r *jsonReader) readString() string {
	if !r.expectType(jx.String, "text") {
		return ""
	}
	text, _ := r.decoder.Str()
	return text
}

func (r *jsonReader) readBool() bool {
	if !r.expectType(jx.Bool, "true or false") {
		return false
	}
	value, _ := r.decoder.Bool()
	return value
}

// readScalar reads a string, or a number or boolean as its literal text.
func (r *jsonReader) readScalar() string {
	switch r.decoder.Next() {
	case jx.Number, jx.Bool:
		raw, _ := r.decoder.Raw()
		return strings.TrimSpace(string(raw))
	default:
		return r.readString()
	}
}

func (r *jsonReader) readNumber(expected string) float64 {
	if !r.expectType(jx.Number, expected) {
		return 0
	}
	number, _ := strconv.ParseFloat(r.readScalar(), 64) // an overflow gives an infinity, which every range check rejects
	return number
}

// readInteger reads an integer. Every integer that a rule may contain is exact in a float64.
func (r *jsonReader) readInteger() int64 {
	number := r.readNumber("a whole number in plain digits, such as 1000")
	switch {
	case math.Abs(number) > MaxLimit:
		r.fail("out of range: use a number from 0 to %d", int64(MaxLimit))
	case number != math.Trunc(number):
		r.fail("%v is not a whole number: for a fraction of a request, use a longer window or a smaller unit of cost", number)
	default:
		return int64(number)
	}
	return 0
}
