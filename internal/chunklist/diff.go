package chunklist

import (
	"iter"
	"slices"

	"github.com/weir-limiter/weir/internal/indextable"
)

// NoOrigin is the origin of an item that the earlier list does not have.
const NoOrigin = -1

// Run describes consecutive items of a list.
type Run struct {
	// Origin is the index at which an earlier list has the same items, or NoOrigin.
	Origin int
	Length int
}

// Runs describes a whole list, in order.
type Runs []Run

// Append returns runs followed by next, which is merged into the last run if it continues that one.
func (runs Runs) Append(next Run) Runs {
	if len(runs) > 0 {
		last := &runs[len(runs)-1]
		areBothNew := last.Origin == NoOrigin && next.Origin == NoOrigin
		if areBothNew || last.Origin != NoOrigin && last.Origin+last.Length == next.Origin {
			last.Length += next.Length
			return runs
		}
	}
	return append(runs, next)
}

// All iterates over the runs, each with the index of its first item.
func (runs Runs) All() iter.Seq2[int, Run] {
	return func(yield func(int, Run) bool) {
		start := 0
		for _, run := range runs {
			if !yield(start, run) {
				return
			}
			start += run.Length
		}
	}
}

// NewIndexes iterates over the indexes of the items that have no origin.
func (runs Runs) NewIndexes() iter.Seq[int] {
	return func(yield func(int) bool) {
		for start, run := range runs.All() {
			for offset := 0; run.Origin == NoOrigin && offset < run.Length; offset++ {
				if !yield(start + offset) {
					return
				}
			}
		}
	}
}

// ListOrigins returns the origin of each item.
func (runs Runs) ListOrigins() []int32 {
	count := 0
	for _, run := range runs {
		count += run.Length
	}
	origins := slices.Repeat([]int32{NoOrigin}, count)
	for start, run := range runs.All() {
		for offset := 0; run.Origin != NoOrigin && offset < run.Length; offset++ {
			origins[start+offset] = int32(run.Origin + offset)
		}
	}
	return origins
}

// Diff describes after in terms of before. No item of before is an origin twice. Chunks that the lists share are not
// read.
func Diff[T comparable](before, after List[T]) (runs Runs) {
	unsharedStarts := make(map[*Chunk[T]]int, len(before.chunks))
	for start, chunk := range before.Chunks() {
		unsharedStarts[chunk] = start
	}
	var unsharedBefore, unsharedAfter List[T]
	chunkOrigins := slices.Repeat([]int{NoOrigin}, len(after.chunks))
	for i, chunk := range after.chunks {
		if start, isShared := unsharedStarts[chunk]; isShared {
			chunkOrigins[i] = start
			delete(unsharedStarts, chunk)
		} else {
			unsharedAfter.appendChunk(chunk)
		}
	}
	var starts []int // in before, of each chunk of unsharedBefore
	for start, chunk := range before.Chunks() {
		if _, isUnshared := unsharedStarts[chunk]; isUnshared {
			unsharedBefore.appendChunk(chunk)
			starts = append(starts, start)
		}
	}

	origins := findOrigins(unsharedBefore, unsharedAfter)
	for i, chunk := range after.chunks {
		if chunkOrigins[i] != NoOrigin {
			runs = runs.Append(Run{chunkOrigins[i], len(chunk.Items)})
			continue
		}
		for _, origin := range origins[:len(chunk.Items)] {
			run := Run{NoOrigin, 1}
			if origin != NoOrigin {
				chunkIndex, offset := unsharedBefore.findChunk(int(origin))
				run.Origin = starts[chunkIndex] + offset
			}
			runs = runs.Append(run)
		}
		origins = origins[len(chunk.Items):]
	}
	return runs
}

// findOrigins returns the origin of each item of after. It skips the common prefix and suffix, so that one change
// needs no hash table.
func findOrigins[T comparable](before, after List[T]) []int32 {
	origins := make([]int32, after.Len())
	start, beforeEnd, afterEnd := 0, before.Len(), after.Len()
	for start < min(beforeEnd, afterEnd) && before.Get(start) == after.Get(start) {
		origins[start] = int32(start)
		start++
	}
	for start < min(beforeEnd, afterEnd) && before.Get(beforeEnd-1) == after.Get(afterEnd-1) {
		beforeEnd--
		afterEnd--
		origins[afterEnd] = int32(beforeEnd)
	}
	if start == afterEnd {
		return origins
	}
	table := before.BuildTable(start, beforeEnd)
	isUsed := make([]bool, beforeEnd)
	for i := start; i < afterEnd; i++ {
		origins[i] = NoOrigin
		if origin := table.Find(after.Get(i)); origin != indextable.NotFound && !isUsed[origin] {
			origins[i] = int32(origin)
			isUsed[origin] = true
		}
	}
	return origins
}

// BuildTable returns a table that finds the items from start up to end.
func (l List[T]) BuildTable(start, end int) *indextable.Table[T] {
	table := indextable.New(end-start, l.Get)
	for index := start; index < end; index++ {
		table.Add(index)
	}
	return table
}
