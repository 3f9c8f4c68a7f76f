package rule

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// String formats m like `method=GET,POST tier=free`, sorted and quoted where needed. Two normalized matches have the
// same text if and only if they list the same values, so the text identifies an override.
func (m Match) String() string {
	text := make([]byte, 0, 64)
	for i, name := range m.sortedNames() {
		if i > 0 {
			text = append(text, ' ')
		}
		text = append(appendMatchWord(text, name), '=')
		values := m[name]
		if !slices.IsSorted(values) {
			values = slices.Sorted(slices.Values(values))
		}
		for j, value := range values {
			if j > 0 {
				text = append(text, ',')
			}
			text = appendMatchWord(text, value)
		}
	}
	return string(text)
}

// appendMatchWord quotes independently of the Unicode version, because the text is stored.
func appendMatchWord(text []byte, word string) []byte {
	needsQuotes := func(r rune) bool { return unicode.IsControl(r) || strings.ContainsRune(` ,="\`, r) }
	if word != "" && !strings.ContainsFunc(word, needsQuotes) {
		return append(text, word...)
	}
	text = append(text, '"')
	for _, r := range word {
		if r == '"' || r == '\\' || unicode.IsControl(r) {
			text = append(text, strings.TrimSuffix(strconv.QuoteToASCII(string(r))[1:], `"`)...)
		} else {
			text = append(text, string(r)...)
		}
	}
	return append(text, '"')
}

// sortedNames returns the attribute names of m in ascending order.
func (m Match) sortedNames() []string {
	names := slices.AppendSeq(make([]string, 0, len(m)), maps.Keys(m))
	slices.Sort(names)
	return names
}

// Equal reports whether two normalized matches are identical.
func (m Match) Equal(other Match) bool { return maps.EqualFunc(m, other, slices.Equal) }

// Equal reports whether two normalized overrides are identical.
func (o Override) Equal(other Override) bool {
	return o.Limit == other.Limit && o.Burst == other.Burst && o.Reason == other.Reason &&
		o.Expires.Equal(other.Expires) && o.Match.Equal(other.Match)
}

// Equal reports whether two normalized rules are identical. An explicit default differs from an omitted
// one. Nil and empty Overrides are equal.
func (r Rule) Equal(other Rule) bool {
	if r.CountOverrides() != other.CountOverrides() || !r.EqualWithoutOverrides(other) {
		return false
	}
	if r.Overrides != nil && other.Overrides != nil {
		return isSameSlice(r.Overrides, other.Overrides) || slices.EqualFunc(r.Overrides, other.Overrides, Override.Equal)
	}
	return r.GetOverrideList().Equal(other.GetOverrideList())
}

// EqualWithoutOverrides is [Rule.Equal] for the other fields.
func (r Rule) EqualWithoutOverrides(other Rule) bool {
	r = r.WithOverrides(nil)
	other = other.WithOverrides(nil)
	return reflect.DeepEqual(&r, &other)
}

// isSameSlice reports whether two slices of one length share their memory.
func isSameSlice[T any](a, b []T) bool { return len(a) == 0 || &a[0] == &b[0] }
