package rule

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func generateJoined(prefix, separator string, maxWords int, words ...string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(words), 0, maxWords), func(parts []string) string {
		return prefix + strings.Join(parts, separator)
	})
}

var patternGenerator = generateJoined("/", "/", 4, "a", "b", "A", "ab", "*", "**", "a*", "*b")

func TestPathPattern_EqualsRegularExpression(t *testing.T) {
	translate := strings.NewReplacer("/**", "(/[^/]+)*", "*", "[^/]*")
	paths := rapid.SliceOfN(generateJoined("/", "/", 5, "a", "b", "B", "ab", "c"), 20, 20)
	rapid.Check(t, func(t *rapid.T) {
		pattern := patternGenerator.Draw(t, "pattern")
		matcher := compileRuleMatch(t, Rule{Match: Match{AttrEndpoint: {pattern}}})
		expression := regexp.MustCompile("(?i)^" + translate.Replace(strings.TrimSuffix(pattern, "/")) + "$")
		for _, path := range paths.Draw(t, "paths") {
			expected := expression.MatchString(strings.TrimSuffix(path, "/"))
			if actual := matcher.Matches(newSubject(t, AttrEndpoint, path)); actual != expected {
				t.Fatalf("%s: Matches(%q) = %t, expected %t", pattern, path, actual, expected)
			}
		}
	})
}
