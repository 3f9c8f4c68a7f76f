package rule

import (
	"slices"
	"unsafe"
)

// Index is an immutable inverted index of matchers. The cost of a lookup depends on the number of matchers that
// match, not on the total. Each matcher is indexed by the terms that it shares with the fewest others.
type Index struct {
	matchers matcherList
	// unindexed lists the positions of the matchers that every lookup tests.
	unindexed   []int32
	termIndexes []*termIndex
	// hasEndpoint says that some matcher tests the endpoint, and hasUpperCase that some such pattern has upper case.
	hasEndpoint, hasUpperCase bool
	// overlay is nil except in a result of WithOverlay.
	overlay *indexOverlay
}

// matcherList is a []Matcher in 10 bytes per entry instead of 24, since a rule may have a million overrides.
type matcherList struct {
	firstConditions []*condition
	lengths         []uint16
}

func newMatcherList(count int) matcherList {
	return matcherList{make([]*condition, count), make([]uint16, count)}
}

func (l *matcherList) count() int { return len(l.lengths) }

func (l *matcherList) get(position int32) Matcher {
	return unsafe.Slice(l.firstConditions[position], l.lengths[position])
}

func (l *matcherList) set(position int, matcher Matcher) {
	l.firstConditions[position] = unsafe.SliceData(matcher)
	l.lengths[position] = uint16(len(matcher)) // about MaxMatchAttributes at most
}

// maxScannedMatchers is the largest list that is scanned: a few string comparisons cost less than the hash lookups
// and the sorting of an indexed search.
const maxScannedMatchers = 4

// NoMatch is the position that [Index.AppendFirstMatches] gives for an interpretation that no matcher matches.
const NoMatch = -1

// NewIndex indexes matchers by their position.
func NewIndex(matchers []Matcher) *Index {
	origins := slices.Repeat([]int32{NoMatch}, len(matchers))
	return new(Index).Derive(origins, func(position int) Matcher { return matchers[position] })
}

// Derive returns the index of an edited list. Its entry i is the entry of x at origins[i], or compile(i) if that is
// [NoMatch]. No position of x may occur twice. The kept entries are copied, without compiling or hashing them again.
func (x *Index) Derive(origins []int32, compile func(position int) Matcher) *Index {
	next := &Index{matchers: newMatcherList(len(origins))}
	builder := newIndexBuilder()
	isScanned := len(origins) <= maxScannedMatchers
	keepsPostings := !isScanned && x.matchers.count() > maxScannedMatchers
	newPositions := slices.Repeat([]int32{NoMatch}, x.matchers.count())
	var added []int32
	needsFrequencies := false
	for position, origin := range origins {
		var matcher Matcher
		if origin == NoMatch {
			matcher = compile(position)
		} else {
			matcher = x.matchers.get(origin)
		}
		next.setMatcher(position, matcher)
		switch {
		case isScanned || len(matcher) == 0:
			next.unindexed = append(next.unindexed, int32(position))
		case keepsPostings && origin != NoMatch:
			newPositions[origin] = int32(position)
		default:
			needsFrequencies = needsFrequencies || matcher.hasChoiceOfTerms()
			added = append(added, int32(position))
		}
	}
	for i := 0; needsFrequencies && i < len(added); i++ {
		builder.countMatcherTerms(next.matchers.get(added[i]))
	}
	for _, previous := range x.termIndexes {
		builder.copyPostings(previous, newPositions)
	}
	for _, position := range added {
		builder.addMatcher(next.matchers.get(position), position)
	}
	next.termIndexes = builder.buildIndexes()
	return next
}

func (x *Index) setMatcher(position int, matcher Matcher) {
	x.matchers.set(position, matcher)
	if c := matcher.findEndpoint(); c != nil {
		x.hasEndpoint = true
		x.hasUpperCase = x.hasUpperCase || c.endpoint.hasUpperCase
	}
}

// AppendMatches appends, in order, the position of each matcher that s matches under any interpretation of its path.
func (x *Index) AppendMatches(found []int32, s *Subject) []int32 {
	start := len(found)
	for _, position := range x.unindexed {
		if x.matchers.lengths[position] == 0 || x.matchers.get(position).Matches(s) {
			found = append(found, position)
		}
	}
	if len(x.termIndexes) > 0 {
		found = x.appendIndexedMatches(found, start, s)
	}
	if x.overlay != nil {
		found = x.applyOverlay(found, start, s)
	}
	return found
}

// appendIndexedMatches merges the matches in x.termIndexes into found[start:], which is in order.
func (x *Index) appendIndexedMatches(found []int32, start int, s *Subject) []int32 {
	verified := len(found)
	for _, t := range x.termIndexes {
		found = t.appendCandidates(found, s)
	}
	if len(found) == verified {
		return found
	}
	candidates := found[verified:]
	if len(candidates) > 1 {
		slices.Sort(candidates)
		candidates = slices.Compact(candidates)
	}
	found = found[:verified]
	for _, position := range candidates {
		if x.matchers.get(position).Matches(s) {
			found = append(found, position)
		}
	}
	if verified > start {
		slices.Sort(found[start:])
	}
	return found
}

// AppendFirstMatches evaluates a list in which the first match wins. For each interpretation of the path of s, it
// appends the winning position or [NoMatch]; an ordinary path gives one result. The caller applies the strictest.
// Positions for which skip, if not nil, returns true are ignored.
func (x *Index) AppendFirstMatches(found []int32, s *Subject, skip func(position int32) bool) []int32 {
	start := len(found)
	found = x.AppendMatches(found, s)
	if skip != nil {
		found = found[:start+len(slices.DeleteFunc(found[start:], skip))]
	}
	end := len(found)
	switch {
	case end == start:
		return append(found, NoMatch)
	case !x.hasEndpoint || !x.hasUpperCase && !s.hasAmbiguousPath():
		return found[:start+1]
	}
	candidates := found[start:end]
	for _, path := range s.paths {
		for _, foldCase := range [...]bool{false, true} {
			if position := x.findFirstMatch(candidates, s, path, foldCase); position != NoMatch || !path.keepsEmptySegments {
				found = append(found, position)
			}
		}
	}
	return append(found[:start], found[end:]...)
}

// findFirstMatch returns the first candidate whose endpoint condition, if it has one, matches one interpretation.
func (x *Index) findFirstMatch(candidates []int32, s *Subject, path pathForm, foldCase bool) int32 {
	for _, position := range candidates {
		if c := x.getMatcher(position).findEndpoint(); c == nil || c.matchesPath(s, path, foldCase) {
			return position
		}
	}
	return NoMatch
}
