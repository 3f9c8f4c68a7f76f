package ruleform

import (
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"github.com/weir-limiter/weir/rule"
)

func TestParseMatch_InvertsFormatMatch(t *testing.T) {
	value := rapid.OneOf(rapid.String(), rapid.StringOf(rapid.SampledFrom([]rune("a \\\",;=*\n"))))
	name := value.Filter(func(s string) bool { return s != "" })
	rapid.Check(t, func(t *rapid.T) {
		expected := rule.Match{}
		for attribute, values := range rapid.MapOf(name, rapid.SliceOfN(value, 1, 3)).Draw(t, "match") {
			expected[attribute] = values
		}
		if actual, err := ParseMatch(FormatMatch(expected)); err != nil || !reflect.DeepEqual(actual, expected) {
			t.Fatalf("ParseMatch(%q) = %v, %v, expected %v", FormatMatch(expected), actual, err, expected)
		}
	})
}

func TestParseCount_AcceptsThousandsSeparators(t *testing.T) {
	for _, text := range []string{"2000000", " 2,000,000 ", "2_000_000", "2 000 000"} {
		if actual, err := ParseCount(text); actual != 2_000_000 || err != nil {
			t.Errorf("ParseCount(%q) = %d, %v, expected 2000000", text, actual, err)
		}
	}
}
