package rule

import (
	"iter"
	"math"
	"slices"
	"time"

	"github.com/weir-limiter/weir/internal/chunklist"
)

// overrideSummary describes one chunk of an [OverrideList], so that queries read only the chunks that an edit changed.
type overrideSummary struct {
	// attributes has the names in the matches, and tiers their values for the tier.
	attributes, tiers map[string]bool
	// The lowest and the highest result of [Override.getBlockEnd].
	minBlockEnd, maxBlockEnd int64
}

func summarizeOverrides(overrides []PackedOverride) *overrideSummary {
	summary := &overrideSummary{attributes: map[string]bool{}, tiers: map[string]bool{}, minBlockEnd: math.MaxInt64, maxBlockEnd: math.MinInt64}
	var buffer [1]string
	for _, packed := range overrides {
		override, match := packed.split()
		for match != "" {
			name, values := match.readCondition(buffer[:])
			summary.attributes[name] = true
			for i := 0; name == AttrTier && i < len(values); i++ {
				summary.tiers[values[i]] = true
			}
		}
		blockEnd := override.getBlockEnd()
		summary.minBlockEnd = min(summary.minBlockEnd, blockEnd)
		summary.maxBlockEnd = max(summary.maxBlockEnd, blockEnd)
	}
	return summary
}

// getBlockEnd returns the Unix time in microseconds from which o is not a block.
func (o Override) getBlockEnd() int64 {
	switch {
	case o.Limit != 0:
		return math.MinInt64
	case o.Expires.IsZero():
		return math.MaxInt64
	}
	return o.Expires.UnixMicro()
}

// IsBlock reports whether o refuses every matching request at now: it has limit 0, and has not expired.
func (o Override) IsBlock(now time.Time) bool { return now.UnixMicro() < o.getBlockEnd() }

// OverrideAttributes iterates over the attributes that the overrides of r match on. A name may repeat.
func (r *Rule) OverrideAttributes() iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, chunk := range r.GetOverrideList().Chunks() {
			for name := range chunk.Summarize(summarizeOverrides).attributes {
				if !yield(name) {
					return
				}
			}
		}
	}
}

// FindFirstNonBlock returns the index of the first override that is not a block at now, or the length of list. It
// skips the one at ignoredIndex.
func FindFirstNonBlock(list OverrideList, ignoredIndex int, now time.Time) int {
	for start, chunk := range list.Chunks() {
		if now.UnixMicro() < chunk.Summarize(summarizeOverrides).minBlockEnd {
			continue
		}
		for offset, override := range chunk.Items {
			if start+offset != ignoredIndex && !override.UnpackWithoutMatch().IsBlock(now) {
				return start + offset
			}
		}
	}
	return list.Len()
}

// FindLastBlock returns the index of the last override that is a block at now, or -1. It skips the one at
// ignoredIndex.
func FindLastBlock(list OverrideList, ignoredIndex int, now time.Time) int {
	var starts []int
	var chunks []*chunklist.Chunk[PackedOverride]
	for start, chunk := range list.Chunks() {
		if now.UnixMicro() < chunk.Summarize(summarizeOverrides).maxBlockEnd {
			starts = append(starts, start)
			chunks = append(chunks, chunk)
		}
	}
	for i, start := range slices.Backward(starts) {
		for offset, override := range slices.Backward(chunks[i].Items) {
			if start+offset != ignoredIndex && override.UnpackWithoutMatch().IsBlock(now) {
				return start + offset
			}
		}
	}
	return -1
}
