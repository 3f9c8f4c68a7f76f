package rule

import (
	"net/netip"
	"slices"
	"strings"
	"unique"
)

// Matcher is a compiled [Match]. An empty one matches every subject.
type Matcher []condition

// condition is the test on one attribute. It has 32 bytes, because one rule may have a million conditions.
type condition struct {
	field unique.Handle[Field]
	// onlyValue is the one exact value of a condition whose alternatives are nil, in the form of valueSet.exact.
	onlyValue string
	*alternatives
}

// alternatives are the values of a condition that has several, has a wildcard, or tests the endpoint.
type alternatives struct {
	// The values of an endpoint have their letter case folded.
	valueSet
	// endpoint is nil for every other attribute.
	endpoint *endpointCondition
}

// valueSet is the compiled alternatives of one attribute.
type valueSet struct {
	// exact is sorted, and contains "" if the attribute may be absent. A credential is its binary digest.
	exact []string
	// wildcards is nil if there are none.
	wildcards *wildcardSet
}

// wildcardSet has paths if its attribute is the endpoint, and otherwise globs. Both are called patterns.
type wildcardSet struct {
	globs    []glob
	paths    []pathPattern
	networks []netip.Prefix
	// patternIndexes is nil for at most maxScannedPatterns.
	patternIndexes []*termIndex
}

// maxScannedPatterns is the most patterns of one condition that are scanned: most fail on their first bytes, so this
// many cost no more than an indexed search.
const maxScannedPatterns = 8

var scannedPositions = [maxScannedPatterns]int32{0, 1, 2, 3, 4, 5, 6, 7}

// CompileMatch compiles a match of r, which must have been normalized with the fleet's secret.
func (r *Rule) CompileMatch(m Match) Matcher {
	matcher := make(Matcher, 0, len(m))
	for _, name := range m.sortedNames() {
		matcher = append(matcher, r.compileCondition(name, m[name]))
	}
	return matcher
}

func (r *Rule) compileCondition(name string, values Values) condition {
	field := r.ResolveField(name)
	c := condition{field: unique.Make(field)}
	var compiled alternatives
	if field.slot == slotEndpoint {
		compiled.compileEndpoint(values, r.CaseSensitive)
	} else {
		for _, value := range values {
			compiled.addValue(field, value)
		}
		slices.Sort(compiled.exact)
	}
	if len(compiled.exact) == 1 && compiled.wildcards == nil && compiled.endpoint == nil {
		c.onlyValue = compiled.exact[0]
		return c
	}
	if compiled.wildcards != nil {
		compiled.wildcards.indexPatterns(field)
	}
	c.alternatives = new(compiled)
	return c
}

func (v *valueSet) addValue(field Field, value string) {
	switch {
	case value == "":
		v.exact = append(v.exact, value)
	case field.slot == slotAccount:
		v.addGlob(compileAccountGlob(value))
	case strings.Contains(value, "*"):
		v.addGlob(compileGlob(value))
	case field.slot == slotIP:
		network, _ := parseNetwork(value)
		if network.IsSingleIP() {
			v.exact = append(v.exact, extractIPv4Client(network.Addr()).String())
		} else {
			wildcards := v.ensureWildcards()
			wildcards.networks = append(wildcards.networks, network)
		}
	case field.isCredential:
		digest, _ := ParseFingerprint(value)
		v.exact = append(v.exact, string(digest.appendBinary(nil)))
	case field.slot == slotMethod && value == "GET":
		v.exact = append(v.exact, value, "HEAD")
	default:
		v.exact = append(v.exact, value)
	}
}

func (v *valueSet) addGlob(g glob) {
	if len(g) == 1 {
		v.exact = append(v.exact, g[0])
		return
	}
	wildcards := v.ensureWildcards()
	wildcards.globs = append(wildcards.globs, g)
}

func (v *valueSet) ensureWildcards() *wildcardSet {
	if v.wildcards == nil {
		v.wildcards = &wildcardSet{}
	}
	return v.wildcards
}

// Matches reports whether s satisfies every condition under any interpretation of its path.
func (m Matcher) Matches(s *Subject) bool {
	for i := range m {
		if !m[i].matches(s) {
			return false
		}
	}
	return true
}

// MatchesPartially is [Matcher.Matches] for only the attributes that isKnown accepts.
func (m Matcher) MatchesPartially(s *Subject, isKnown func(attribute string) bool) bool {
	for i := range m {
		if isKnown(m[i].field.Value().Name()) && !m[i].matches(s) {
			return false
		}
	}
	return true
}

// FindMismatch returns the first attribute of s that does not match, if there is one.
func (m Matcher) FindMismatch(s *Subject) (Field, bool) {
	for i := range m {
		if !m[i].matches(s) {
			return m[i].field.Value(), true
		}
	}
	return Field{}, false
}

func (c *condition) matches(s *Subject) bool {
	field := c.field.Value()
	if c.alternatives == nil {
		return c.onlyValue == s.encodeExact(field)
	}
	if c.endpoint != nil {
		for i := range s.paths {
			if c.matchesPath(s, s.paths[i], true) {
				return true
			}
		}
		return false
	}
	if c.containsExact(s.encodeExact(field)) {
		return true
	}
	return c.wildcards != nil && c.wildcards.matches(s.Value(field), s)
}

// maxScannedValues is the most exact values that are scanned: most differ from a request's in their length, which
// takes one comparison, while each step of a binary search compares bytes.
const maxScannedValues = 8

func (v *valueSet) containsExact(value string) bool {
	if len(v.exact) <= maxScannedValues {
		return slices.Contains(v.exact, value)
	}
	_, found := slices.BinarySearch(v.exact, value)
	return found
}

func (w *wildcardSet) matches(value string, s *Subject) bool {
	if value == "" {
		return false
	}
	for _, position := range w.listCandidates(s, value) {
		if w.globs[position].matches(value) {
			return true
		}
	}
	for _, network := range w.networks {
		if network.Contains(s.client) || network.Contains(s.addr) {
			return true
		}
	}
	return false
}

func (w *wildcardSet) countPatterns() int { return len(w.globs) + len(w.paths) }

func (w *wildcardSet) indexPatterns(field Field) {
	if w.countPatterns() <= maxScannedPatterns {
		return
	}
	builder := newIndexBuilder()
	for i := range w.countPatterns() {
		builder.countTerms(w.appendPatternTerms(builder.choices[:0], field, i))
	}
	for i := range w.countPatterns() {
		builder.addEntry(w.appendPatternTerms(builder.choices[:0], field, i), int32(i))
	}
	w.patternIndexes = builder.buildIndexes()
}

// listCandidates returns, in order, the positions of the patterns that may match value. The result is valid until
// the next call with s.
func (w *wildcardSet) listCandidates(s *Subject, value string) []int32 {
	if w.patternIndexes == nil {
		return scannedPositions[:w.countPatterns()]
	}
	return w.lookUpCandidates(s, value)
}

func (w *wildcardSet) lookUpCandidates(s *Subject, value string) []int32 {
	s.candidates = s.candidates[:0]
	for _, index := range w.patternIndexes {
		s.candidates = index.appendValueCandidates(s.candidates, value)
	}
	slices.Sort(s.candidates)
	return slices.Compact(s.candidates)
}
