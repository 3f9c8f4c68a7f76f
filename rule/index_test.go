package rule

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// longLiteral is split into several infix terms.
const longLiteral = "0123456789abcdefghijklmnopqrstuvwxyz"

var (
	segmentPatterns = []string{"a", "b", "A", "ab", "*", "**", "a*", "B*", "*b", "a*b", "*a*", "*ab*", "*B*a*", "*" + longLiteral + "*"}
	valueGenerators = map[string]*rapid.Generator[string]{
		AttrEndpoint: generateJoined("/", "/", 3, segmentPatterns...),
		AttrTenant:   generateJoined("", "", 4, "a", "b", "*", "*", longLiteral),
		AttrKey:      generateJoined("", "", 1, "k", "l"),
		AttrMethod:   generateJoined("", "", 1, "GET", "POST"),
		AttrIP:       generateJoined("", "", 1, "10.0.0.0/8", "10.1.0.0/16", "10.1.0.1", "2001:db8::/32", "::/0", "*"),
		"token":      generateJoined("", "", 2, "a", "*"),
	}
	// infixGenerators give patterns that have no other terms than infixes.
	infixGenerators = map[string]*rapid.Generator[string]{
		AttrEndpoint: generateJoined("/**/*", "", 2, "a*", "B*", "ab*", "ba*", longLiteral+"*"),
		AttrTenant:   generateJoined("*", "", 2, "a*", "b*", "ab*", "ba*", longLiteral+"*"),
	}
)

// drawMatchers returns up to maxCount matchers. In half of the lists, enough patterns lack a prefix and a suffix for
// infixes to be indexed.
func drawMatchers(t *rapid.T, maxCount int) []Matcher {
	generators := rapid.SampledFrom([]map[string]*rapid.Generator[string]{valueGenerators, infixGenerators}).Draw(t, "generators")
	names := rapid.SampledFrom(slices.Sorted(maps.Keys(generators)))
	matchers := make([]Matcher, rapid.IntRange(0, maxCount).Draw(t, "count"))
	for i := range matchers {
		r := Rule{Match: Match{}, CaseSensitive: rapid.Bool().Draw(t, "case_sensitive")}
		for _, name := range rapid.SliceOfN(names, 0, 3).Draw(t, "names") {
			r.Match[name] = rapid.SliceOfN(generators[name], 1, 2).Draw(t, name)
		}
		matchers[i] = compileRuleMatch(t, r)
	}
	return matchers
}

func drawSubject(t *rapid.T) *Subject {
	segments := []string{"a", "b", "B", "ab", "bab", "aBab", "c", "..", "", "a;b", "a%2Fb", "b" + longLiteral + "a"}
	return prepareSubject(t, Subject{
		Endpoint: generateJoined("/", "/", 5, segments...).Draw(t, "path"),
		Tenant:   generateJoined("", "", 4, "a", "b", longLiteral, longLiteral[:maxInfixBytes]).Draw(t, "tenant"),
		Key:      valueGenerators[AttrKey].Draw(t, "key"),
		Method:   generateJoined("", "", 1, "HEAD", "POST").Draw(t, "method"),
		IP:       generateJoined("", "", 1, "10.1.0.1", "10.2.0.1", "2001:db8::1", "64:ff9b::a01:1").Draw(t, "ip"),
	}, Attribute{"token", generateJoined("", "", 2, "a").Draw(t, "token")})
}

func assertEqualsLinearScan(t *rapid.T, index *Index, matchers []Matcher) {
	for range 10 {
		subject := drawSubject(t)
		var expected []int32
		for i, matcher := range matchers {
			if matcher.Matches(subject) {
				expected = append(expected, int32(i))
			}
		}
		if actual := index.AppendMatches(nil, subject); !slices.Equal(actual, expected) {
			t.Fatalf("AppendMatches = %v, expected %v", actual, expected)
		}
	}
}

func TestIndex_EqualsLinearScan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		matchers := drawMatchers(t, 100)
		assertEqualsLinearScan(t, NewIndex(matchers), matchers)
	})
}

func TestDerive_EqualsLinearScan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		index := new(Index)
		var previousMatchers []Matcher
		for range 3 {
			added := drawMatchers(t, 40)
			origins := slices.Repeat([]int32{NoMatch}, len(added))
			for position := range previousMatchers {
				if rapid.IntRange(0, 3).Draw(t, "is_kept") > 0 {
					origins = append(origins, int32(position))
				}
			}
			origins = rapid.Permutation(origins).Draw(t, "origins")
			matchers := make([]Matcher, len(origins))
			for i, origin := range origins {
				if origin == NoMatch {
					matchers[i], added = added[0], added[1:]
				} else {
					matchers[i] = previousMatchers[origin]
				}
			}
			previous := index
			index = previous.Derive(origins, func(position int) Matcher { return matchers[position] })
			assertEqualsLinearScan(t, index, matchers)
			assertEqualsLinearScan(t, previous, previousMatchers)
			previousMatchers = matchers
		}
	})
}

func TestMatcher_IndexedPatternsEqualLinearScan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		attribute := rapid.SampledFrom([]string{AttrEndpoint, AttrTenant}).Draw(t, "attribute")
		generator := rapid.OneOf(valueGenerators[attribute], infixGenerators[attribute])
		// Without the patterns that match most subjects, a missed candidate changes the result.
		generator = generator.Filter(func(pattern string) bool { return len(strings.Trim(pattern, "/*")) > 2 })
		patterns := rapid.SliceOfN(generator, maxScannedPatterns, 60).Draw(t, "patterns")
		r := Rule{Match: Match{attribute: patterns}, CaseSensitive: rapid.Bool().Draw(t, "case_sensitive")}
		matcher := compileRuleMatch(t, r)
		for range 10 {
			subject := drawSubject(t)
			expected := slices.ContainsFunc(patterns, func(pattern string) bool {
				r.Match = Match{attribute: {pattern}}
				return compileRuleMatch(t, r).Matches(subject)
			})
			if actual := matcher.Matches(subject); actual != expected {
				t.Fatalf("Matches = %t, expected %t", actual, expected)
			}
		}
	})
}

// patternFamily is a set of patterns, and a value that each matches. # stands for the number of a pattern.
type patternFamily struct{ name, attribute, pattern, value string }

var patternFamilies = []patternFamily{
	{"whole segment", AttrEndpoint, "/v1/report#/*", "/v1/report#/daily"},
	{"endpoint prefix", AttrEndpoint, "/v1/report#-*", "/v1/report#-daily"},
	{"endpoint suffix", AttrEndpoint, "/v1/files/*.type#", "/v1/files/summary.type#"},
	{"endpoint infix", AttrEndpoint, "/v1/*-shop#-*/orders", "/v1/eu-shop#-main/orders"},
	{"endpoint prefix after a wildcard", AttrEndpoint, "/**/report#-*/rows", "/v1/acme/report#-daily/rows"},
	{"tenant prefix", AttrTenant, "org#-*", "org#-staging"},
	{"tenant suffix", AttrTenant, "*.org#.example", "api.org#.example"},
	{"tenant infix", AttrTenant, "*-org#-*", "eu-org#-staging"},
	{"custom long infix", "agent", "Mozilla/*(compatible; crawler-number-#; *)", "Mozilla/5.0 (compatible; crawler-number-#; +https://example.org/bot)"},
}

func formatNumbered(template string, number int) string {
	return strings.ReplaceAll(template, "#", strconv.Itoa(number))
}

func (f patternFamily) listPatterns(count int) Values {
	patterns := make(Values, count)
	for i := range patterns {
		patterns[i] = formatNumbered(f.pattern, i)
	}
	return patterns
}

// buildIndex indexes matchers that have valueCount of the patterns each.
func (f patternFamily) buildIndex(patternCount, valueCount int) *Index {
	var matchers []Matcher
	for values := range slices.Chunk(f.listPatterns(patternCount), valueCount) {
		matchers = append(matchers, new(Rule).CompileMatch(Match{f.attribute: values}))
	}
	return NewIndex(matchers)
}

func TestIndex_WildcardsGiveFewCandidates(t *testing.T) {
	const patternCount, number, maxCandidates = 2000, 1234, 5
	for _, family := range patternFamilies {
		subject := newSubject(t, family.attribute, formatNumbered(family.value, number))
		index := family.buildIndex(patternCount, 1)
		var ofMatchers []int32
		for _, terms := range index.termIndexes {
			ofMatchers = terms.appendCandidates(ofMatchers, subject)
		}
		wildcards := family.buildIndex(patternCount, patternCount).matchers.get(0)[0].wildcards
		ofValues := wildcards.listCandidates(subject, formatNumbered(family.value, number))
		for _, candidates := range [][]int32{ofMatchers, ofValues} {
			if !slices.Contains(candidates, number) || len(candidates) > maxCandidates {
				t.Errorf("%s: %d candidates, expected at most %d that include %d", family.name, len(candidates), maxCandidates, number)
			}
		}
	}
}

// BenchmarkIndex_Wildcards looks up subjects that match different patterns, which are either separate matchers or the
// values of one.
func BenchmarkIndex_Wildcards(b *testing.B) {
	const subjectCount = 1000
	for _, family := range patternFamilies {
		for _, layout := range []string{"matchers", "values"} {
			for _, patternCount := range []int{20, 2000, 20_000} {
				b.Run(fmt.Sprintf("%s/%s/%d", family.name, layout, patternCount), func(b *testing.B) {
					index := family.buildIndex(patternCount, map[string]int{"matchers": 1, "values": patternCount}[layout])
					subjects := make([]*Subject, subjectCount)
					for i := range subjects {
						subjects[i] = newSubject(b, family.attribute, formatNumbered(family.value, i*patternCount/subjectCount))
					}
					var found []int32
					for i := 0; b.Loop(); i++ {
						if found = index.AppendMatches(found[:0], subjects[i%subjectCount]); len(found) != 1 {
							b.Fatalf("AppendMatches = %v, expected one position", found)
						}
					}
				})
			}
		}
	}
}

func FuzzIndex_EqualsMatcher(f *testing.F) {
	f.Add("/a/**/b*", "/a/x/y/bc")
	f.Add("/%2a/*", "/%2a/%2f")
	f.Add("/É*/**/x*y*", "/é;a/../XY")
	f.Fuzz(func(t *testing.T, pattern, text string) {
		if _, err := InterpretPath(text); err != nil {
			return
		}
		for _, attribute := range []string{AttrEndpoint, AttrTenant, AttrUser} {
			normalized, err := normalizeMatchValue(attribute, pattern)
			if err != nil {
				continue
			}
			r := Rule{Purpose: Abuse}
			matcher := r.CompileMatch(Match{attribute: {normalized}})
			subject := newSubject(t, attribute, text)
			matcher.DigestField(subject, r.ResolveField(attribute))
			found := NewIndex(slices.Repeat([]Matcher{matcher}, maxScannedMatchers+1)).AppendFirstMatches(nil, subject, nil)
			if actual, expected := slices.Contains(found, 0), matcher.Matches(subject); actual != expected {
				t.Fatalf("%s %q: the index finds %q = %t, expected %t", attribute, normalized, text, actual, expected)
			}
		}
	})
}
