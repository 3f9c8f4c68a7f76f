package rule

import (
	"hash/maphash"
	"math"
	"slices"
)

// infixLookupCost is the cost of looking up a typical value at every offset, in candidates verified. An infix is
// chosen only over terms that more patterns than this share.
const infixLookupCost = 16

// indexBuilder builds term indexes in two passes: the terms of all entries are counted, and then each entry is added
// under its rarest terms.
type indexBuilder struct {
	// previous holds the indexes of the entries that were kept from an earlier list.
	previous map[termClass]*termIndex
	// frequency counts the terms of the other entries, by hash.
	frequency map[uint32]int32
	byClass   map[termClass]*termIndex
	indexes   []*termIndex
	// choices is scratch space for condition.visitTerms. It holds the terms of any usual pattern.
	choices [16]term
}

func newIndexBuilder() *indexBuilder {
	return &indexBuilder{previous: map[termClass]*termIndex{}, frequency: map[uint32]int32{}, byClass: map[termClass]*termIndex{}}
}

func (t term) computeHash() uint32 { return uint32(maphash.Comparable(termSeed, t)) }

func (b *indexBuilder) ensureIndex(class termClass) *termIndex {
	if b.byClass[class] == nil {
		b.byClass[class] = &termIndex{termClass: class}
		b.indexes = append(b.indexes, b.byClass[class])
	}
	return b.byClass[class]
}

// copyPostings copies each posting of previous to newPositions[position], unless that is NoMatch.
func (b *indexBuilder) copyPostings(previous *termIndex, newPositions []int32) {
	b.previous[previous.termClass] = previous
	index := b.ensureIndex(previous.termClass)
	*index = *previous
	index.lengths = slices.Clone(previous.lengths)
	index.postings = make([]posting, 0, len(previous.postings)+1) // the usual edit adds one
	for _, p := range previous.postings {
		if position := newPositions[p.position]; position != NoMatch {
			index.postings = append(index.postings, posting{p.hash, position})
		}
	}
}

func (b *indexBuilder) countTerms(choices []term) {
	for _, t := range choices {
		b.frequency[t.computeHash()]++
	}
}

func (b *indexBuilder) countMatcherTerms(m Matcher) {
	for i := range m {
		m[i].visitTerms(b.choices[:], b.countTerms)
	}
}

// selectRarestTerm returns the first of choices with the lowest cost, which is about the number of candidates that
// a lookup of the term would verify.
func (b *indexBuilder) selectRarestTerm(choices []term) (rarest term, lowestCost int) {
	lowestCost = math.MaxInt
	for _, t := range choices {
		cost := int(b.frequency[t.computeHash()])
		if previous := b.previous[t.termClass]; previous != nil {
			cost += len(previous.getBucket(hashText(t.text)))
		}
		if t.kind == infixTerm {
			cost += infixLookupCost
		}
		if cost < lowestCost {
			rarest = t
			lowestCost = cost
		}
	}
	return rarest, lowestCost
}

// addEntry indexes position by the rarest of choices.
func (b *indexBuilder) addEntry(choices []term, position int32) {
	rarest, _ := b.selectRarestTerm(choices)
	b.ensureIndex(rarest.termClass).addPosting(rarest.text, position)
}

// addMatcher indexes position by a term for each value of the most selective condition of m, which is not empty.
func (b *indexBuilder) addMatcher(m Matcher, position int32) {
	best := &m[0]
	lowestCost := math.MaxInt
	for i := 0; len(m) > 1 && i < len(m); i++ {
		maxCost := 0
		m[i].visitTerms(b.choices[:], func(choices []term) {
			_, cost := b.selectRarestTerm(choices)
			maxCost = max(maxCost, cost)
		})
		if maxCost < lowestCost {
			best = &m[i]
			lowestCost = maxCost
		}
	}
	best.visitTerms(b.choices[:], func(choices []term) { b.addEntry(choices, position) })
}

func (b *indexBuilder) buildIndexes() []*termIndex {
	indexes := slices.DeleteFunc(b.indexes, func(index *termIndex) bool { return len(index.postings) == 0 })
	for _, index := range indexes {
		index.groupPostings()
	}
	return indexes
}
