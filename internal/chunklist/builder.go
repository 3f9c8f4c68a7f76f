package chunklist

import "slices"

// Builder builds one list. The zero value is ready for use.
type Builder[T comparable] struct {
	list List[T]
	// pending follows list, and is shorter than a full chunk.
	pending []T
}

// Append appends item.
func (b *Builder[T]) Append(item T) {
	b.pending = append(b.pending, item)
	if len(b.pending) == maxChunkLength {
		b.flush()
	}
}

// AppendRange appends the items of source from start up to end. It shares the chunks that are inside that range.
func (b *Builder[T]) AppendRange(source List[T], start, end int) {
	for start < end {
		chunkIndex, offset := source.findChunk(start)
		chunk := source.chunks[chunkIndex]
		length := min(len(chunk.Items)-offset, end-start)
		start += length
		if length == len(chunk.Items) {
			b.flush()
			b.addChunk(chunk)
			continue
		}
		for _, item := range chunk.Items[offset : offset+length] {
			b.Append(item)
		}
	}
}

// Build returns the list, which is nil if it has no items.
func (b *Builder[T]) Build() List[T] {
	b.flush()
	return b.list
}

func (b *Builder[T]) flush() {
	if len(b.pending) > 0 {
		b.addChunk(&Chunk[T]{Items: slices.Clone(b.pending)})
		b.pending = b.pending[:0]
	}
}

// addChunk merges two neighbors that fit in one chunk, so that chunks stay half full on average after any edits.
func (b *Builder[T]) addChunk(chunk *Chunk[T]) {
	last := len(b.list.chunks) - 1
	if last < 0 || len(b.list.chunks[last].Items)+len(chunk.Items) > maxChunkLength {
		b.list.appendChunk(chunk)
		return
	}
	b.list.chunks[last] = &Chunk[T]{Items: slices.Concat(b.list.chunks[last].Items, chunk.Items)}
	b.list.ends[last] += len(chunk.Items)
}

// Splice returns l without the items at removedIndexes, and with getAdded(i) before the item at insertionIndexes[i].
// Both are in ascending order, and refer to l.
func (l List[T]) Splice(removedIndexes, insertionIndexes []int, getAdded func(i int) T) List[T] {
	var builder Builder[T]
	start := 0
	keepUntil := func(end int) {
		for len(removedIndexes) > 0 && removedIndexes[0] < end {
			builder.AppendRange(l, start, removedIndexes[0])
			start = removedIndexes[0] + 1
			removedIndexes = removedIndexes[1:]
		}
		builder.AppendRange(l, start, end)
		start = end
	}
	for i, index := range insertionIndexes {
		keepUntil(index)
		builder.Append(getAdded(i))
	}
	keepUntil(l.Len())
	return builder.Build()
}
