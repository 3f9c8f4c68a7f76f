package ruleset

import (
	"maps"
	"math"
	"slices"
	"sort"

	"github.com/weir-limiter/weir/internal/chunklist"
	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/rule"
)

const (
	// minBaseLength is the shortest list whose edits go to a second layer. A shorter one is copied in under a
	// millisecond, which spares its checks the second lookup.
	minBaseLength = 4096
	// baseEntriesPerChange bounds the changes since the base was built, by its length. An edit copies those changes,
	// and pays for this many entries of the next base: about a millisecond in all for a million overrides.
	baseEntriesPerChange = 256

	neverExpires algorithm.Micros = math.MaxInt64
)

// overrideTable is the compiled overrides of a rule, in two layers. The base is shared with earlier revisions, and the
// delta has the overrides that were added since. A slot is a position in the base, or the base's length plus a position
// in the delta. It is immutable.
type overrideTable struct {
	// index returns slots, in the order of list.
	index       *rule.Index
	base, delta overrideLayer
	// removedSlots are those of the base that list no longer has.
	removedSlots []int32
	// list is normalized, and parallel to the overrides of the rule's source. segments gives their slots.
	list     rule.OverrideList
	segments []segment
}

// overrideLayer is a compiled list of overrides. Its fields are parallel.
type overrideLayer struct {
	// Overrides with the same limit share a variant.
	variants []*LimitVariant
	// expiries is nil if no override expires.
	expiries []algorithm.Micros
	list     rule.OverrideList
	index    *rule.Index
	// specCounts has the number of uses of each spec in variants.
	specCounts map[*Spec]int
}

// segment is a range of positions in overrideTable.list that have consecutive slots in one layer. It starts at the end
// of the previous segment.
type segment struct {
	end int
	// slotOffset is a slot minus its position.
	slotOffset int
	isInBase   bool
}

// emptyTable stands for a nil table.
var emptyTable = &overrideTable{}

func (t *overrideTable) findLayer(slot int32) (layer *overrideLayer, position int) {
	if int(slot) < len(t.base.variants) {
		return &t.base, int(slot)
	}
	return &t.delta, int(slot) - len(t.base.variants)
}

func (t *overrideTable) getVariant(slot int32) *LimitVariant {
	layer, position := t.findLayer(slot)
	return layer.variants[position]
}

func (t *overrideTable) getOverride(slot int32) rule.PackedOverride {
	layer, position := t.findLayer(slot)
	return layer.list.Get(position)
}

func (t *overrideTable) hasExpired(slot int32, now algorithm.Micros) bool {
	layer, position := t.findLayer(slot)
	return layer.expiries != nil && now >= layer.expiries[position]
}

func (t *overrideTable) findSegment(position int) segment {
	return t.segments[sort.Search(len(t.segments), func(i int) bool { return t.segments[i].end > position })]
}

// getVariantAt takes a position in t.list.
func (t *overrideTable) getVariantAt(position int) *LimitVariant {
	return t.getVariant(int32(position + t.findSegment(position).slotOffset))
}

// addSpecsTo adds the specs that the overrides of t.list use.
func (t *overrideTable) addSpecsTo(specs map[*Spec]bool) {
	counts := maps.Clone(t.base.specCounts)
	for _, slot := range t.removedSlots {
		for _, s := range t.base.variants[slot].Subcounters {
			counts[s]--
		}
	}
	for s, count := range counts {
		if count > 0 {
			specs[s] = true
		}
	}
	for s := range t.delta.specCounts {
		specs[s] = true
	}
}

// splitByLayer takes runs whose origins are positions in t.list. It returns the same entries twice: with their origins
// in the base, and with those in the delta. The two results have runs of equal lengths.
func (t *overrideTable) splitByLayer(runs chunklist.Runs) (inBase, inDelta chunklist.Runs) {
	add := func(baseOrigin, deltaOrigin, length int) {
		inBase = append(inBase, chunklist.Run{Origin: baseOrigin, Length: length})
		inDelta = append(inDelta, chunklist.Run{Origin: deltaOrigin, Length: length})
	}
	for _, run := range runs {
		if run.Origin == chunklist.NoOrigin {
			add(chunklist.NoOrigin, chunklist.NoOrigin, run.Length)
			continue
		}
		for position, end := run.Origin, run.Origin+run.Length; position < end; {
			s := t.findSegment(position)
			slot := position + s.slotOffset
			length := min(end, s.end) - position
			if s.isInBase {
				add(slot, chunklist.NoOrigin, length)
			} else {
				add(chunklist.NoOrigin, slot-len(t.base.variants), length)
			}
			position += length
		}
	}
	return inBase, inDelta
}

// layerCompiler compiles list. origins has the position in previous of each of its overrides, or rule.NoMatch.
type layerCompiler func(list rule.OverrideList, previous *overrideLayer, origins []int32) (overrideLayer, error)

// derive returns the table of list, which runs describes in terms of t.list. It shares the base of t if mayShareBase
// is set and the changes since that was built are few.
func (t *overrideTable) derive(list rule.OverrideList, runs chunklist.Runs, mayShareBase bool, compile layerCompiler) (*overrideTable, error) {
	inBase, inDelta := t.splitByLayer(runs)
	if baseLength := len(t.base.variants); mayShareBase && baseLength >= minBaseLength {
		isKept, keptCount := selectKeptRuns(inBase)
		if changeCount := baseLength + list.Len() - 2*keptCount; changeCount <= baseLength/baseEntriesPerChange {
			return t.deriveDelta(list, inBase, inDelta, isKept, compile)
		}
	}
	base, err := compile(list, &t.base, inBase.ListOrigins())
	return &overrideTable{index: base.index, base: base, list: list, segments: []segment{{end: list.Len(), isInBase: true}}}, err
}

// selectKeptRuns selects the runs that stay in the base, which must be in its order, and counts their entries. A run
// of one is never selected, since it may be an override that has moved ahead of all the others.
func selectKeptRuns(inBase chunklist.Runs) (isKept []bool, keptCount int) {
	isKept = make([]bool, len(inBase))
	nextSlot := 0
	for i, run := range inBase {
		if run.Origin >= nextSlot && run.Length > 1 {
			isKept[i] = true
			keptCount += run.Length
			nextSlot = run.Origin + run.Length
		}
	}
	return isKept, keptCount
}

func (t *overrideTable) deriveDelta(list rule.OverrideList, inBase, inDelta chunklist.Runs, isKept []bool, compile layerCompiler) (*overrideTable, error) {
	next := &overrideTable{base: t.base, list: list}
	baseLength := len(t.base.variants)
	var deltaList chunklist.Builder[rule.PackedOverride]
	var deltaRuns chunklist.Runs
	var insertionSlots []int32
	position, nextSlot := 0, 0
	for i, run := range inBase {
		end := position + run.Length
		if isKept[i] {
			next.removeSlots(nextSlot, run.Origin)
			next.appendSegment(segment{end, run.Origin - position, true})
			nextSlot = run.Origin + run.Length
		} else {
			next.appendSegment(segment{end, baseLength + len(insertionSlots) - position, false})
			deltaList.AppendRange(list, position, end)
			deltaRuns = append(deltaRuns, inDelta[i])
			insertionSlots = append(insertionSlots, slices.Repeat([]int32{int32(nextSlot)}, run.Length)...)
		}
		position = end
	}
	next.removeSlots(nextSlot, baseLength)

	var err error
	if next.delta, err = compile(deltaList.Build(), &t.delta, deltaRuns.ListOrigins()); err != nil {
		return nil, err
	}
	next.index = t.base.index.WithOverlay(next.delta.index, insertionSlots, next.removedSlots)
	return next, nil
}

func (t *overrideTable) removeSlots(start, end int) {
	for slot := start; slot < end; slot++ {
		t.removedSlots = append(t.removedSlots, int32(slot))
	}
}

func (t *overrideTable) appendSegment(next segment) {
	last := len(t.segments) - 1
	if last >= 0 && t.segments[last].slotOffset == next.slotOffset && t.segments[last].isInBase == next.isInBase {
		t.segments[last].end = next.end
	} else {
		t.segments = append(t.segments, next)
	}
}
