package rule

import (
	"cmp"
	"hash/maphash"
	"math/bits"
	"slices"
	"strings"
)

// termIndex maps the terms of one class to positions. It stores only the terms' hashes, in about 12 bytes each and
// without pointers, so a lookup can return false positives, which the caller's matcher rejects.
type termIndex struct {
	termClass
	// postings is sorted by hash. Bucket i is postings[bucketStarts[i]:bucketStarts[i+1]].
	postings     []posting
	bucketStarts []uint32
	// lengths is sorted: the lengths of the terms in bytes, or of the networks in bits.
	lengths []int
	// firstBytes and lastBytes are those of the infixes. They spare most offsets of a value a hash lookup.
	firstBytes, lastBytes byteSet
}

type byteSet [4]uint64

func (s *byteSet) add(c byte)           { s[c/64] |= 1 << (c % 64) }
func (s *byteSet) contains(c byte) bool { return s[c/64]&(1<<(c%64)) != 0 }

type posting struct {
	hash     uint32
	position int32
}

var termSeed = maphash.MakeSeed()

func hashText(text string) uint32 { return uint32(maphash.String(termSeed, text)) }

// addPosting takes effect at the next call of groupPostings.
func (t *termIndex) addPosting(text string, position int32) {
	t.postings = append(t.postings, posting{hashText(text), position})
	length := len(text)
	switch t.kind {
	case networkTerm:
		length = int(text[len(text)-1])
	case infixTerm:
		t.firstBytes.add(text[0])
		t.lastBytes.add(text[len(text)-1])
	}
	if i, found := slices.BinarySearch(t.lengths, length); !found {
		t.lengths = slices.Insert(t.lengths, i, length)
	}
}

// groupPostings sorts the postings into as many buckets. The sort takes linear time if only a few are out of order.
func (t *termIndex) groupPostings() {
	slices.SortFunc(t.postings, func(a, b posting) int { return cmp.Compare(a.hash, b.hash) })
	t.bucketStarts = make([]uint32, len(t.postings)+1)
	for _, p := range t.postings {
		t.bucketStarts[t.findBucket(p.hash)+1]++
	}
	for i := 1; i < len(t.bucketStarts); i++ {
		t.bucketStarts[i] += t.bucketStarts[i-1]
	}
}

// findBucket is monotonic in hash.
func (t *termIndex) findBucket(hash uint32) uint32 {
	bucket, _ := bits.Mul32(hash, uint32(len(t.postings)))
	return bucket
}

func (t *termIndex) getBucket(hash uint32) []posting {
	bucket := t.findBucket(hash)
	return t.postings[t.bucketStarts[bucket]:t.bucketStarts[bucket+1]]
}

// appendPositions appends the positions that are indexed by text.
func (t *termIndex) appendPositions(found []int32, text string) []int32 {
	hash := hashText(text)
	for _, p := range t.getBucket(hash) {
		if p.hash == hash {
			found = append(found, p.position)
		}
	}
	return found
}

// appendCandidates appends the positions of every term that s has.
func (t *termIndex) appendCandidates(found []int32, s *Subject) []int32 {
	switch {
	case t.field.slot == slotEndpoint:
		for i := range s.paths {
			found = t.appendValueCandidates(found, s.paths[i].folded)
		}
	case t.kind == exactTerm:
		found = t.appendPositions(found, s.encodeExact(t.field))
	case t.kind != networkTerm:
		found = t.appendValueCandidates(found, s.Value(t.field))
	case s.IP != "":
		for _, prefixBits := range t.lengths {
			found = t.appendPositions(found, s.encodeNetwork(s.client, prefixBits))
			if s.addr != s.client {
				found = t.appendPositions(found, s.encodeNetwork(s.addr, prefixBits))
			}
		}
	}
	return found
}

func (t *termIndex) appendValueCandidates(found []int32, value string) []int32 {
	if !t.inSegment {
		return t.appendTextCandidates(found, value)
	}
	for rest := strings.TrimPrefix(value, "/"); rest != ""; {
		var segment string
		segment, rest = cutSegment(rest)
		found = t.appendTextCandidates(found, segment)
	}
	return found
}

func (t *termIndex) appendTextCandidates(found []int32, text string) []int32 {
	if t.kind == exactTerm {
		return t.appendPositions(found, text)
	}
	for _, length := range t.lengths {
		switch {
		case length > len(text):
			return found
		case t.kind == suffixTerm:
			found = t.appendPositions(found, text[len(text)-length:])
		case t.kind == infixTerm:
			found = t.appendInfixCandidates(found, text, length)
		case t.kind == prefixTerm || length == len(text) || text[length] == '/':
			found = t.appendPositions(found, text[:length])
		}
	}
	return found
}

// appendInfixCandidates looks up each substring of that length. Only the first occurrence of one adds positions.
func (t *termIndex) appendInfixCandidates(found []int32, text string, length int) []int32 {
	for offset := range len(text) - length + 1 {
		infix := text[offset : offset+length]
		if !t.firstBytes.contains(infix[0]) || !t.lastBytes.contains(infix[length-1]) {
			continue
		}
		extended := t.appendPositions(found, infix)
		if len(extended) > len(found) && strings.Index(text, infix) < offset {
			extended = extended[:len(found)]
		}
		found = extended
	}
	return found
}
