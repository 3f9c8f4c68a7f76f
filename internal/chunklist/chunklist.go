// Package chunklist provides an immutable list whose edited versions share their unchanged chunks. Editing or
// comparing two versions copies or reads the changed chunks, and one pointer for each of the others.
package chunklist

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"iter"
	"slices"
	"sort"
	"sync/atomic"
)

// maxChunkLength is about the square root of the longest list, which has a million items. An edit then copies as
// many items as pointers.
const maxChunkLength = 1024

// List is safe for concurrent use. As with a slice, the zero value is nil, which differs from empty.
type List[T comparable] struct {
	chunks []*Chunk[T]
	// ends has the index after the last item of each chunk.
	ends []int
}

// Chunk is a part of a list, with at least one item.
type Chunk[T comparable] struct {
	// Items must not be modified.
	Items   []T
	summary atomic.Value
}

// Summarize returns compute(c.Items) and caches it. All calls for one type of item must pass the same function.
func (c *Chunk[T]) Summarize[S any](compute func([]T) *S) *S {
	summary, isCached := c.summary.Load().(*S)
	if !isCached {
		summary = compute(c.Items)
		c.summary.Store(summary)
	}
	return summary
}

// New returns a list that shares the memory of items, which must not be modified afterwards.
func New[T comparable](items []T) (l List[T]) {
	if items != nil {
		l.chunks = []*Chunk[T]{}
	}
	for part := range slices.Chunk(items, maxChunkLength) {
		l.appendChunk(&Chunk[T]{Items: part})
	}
	return l
}

func (l *List[T]) appendChunk(chunk *Chunk[T]) {
	l.ends = append(l.ends, l.Len()+len(chunk.Items))
	l.chunks = append(l.chunks, chunk)
}

// IsZero reports whether l is nil.
func (l List[T]) IsZero() bool { return l.chunks == nil }

// Len returns the number of items.
func (l List[T]) Len() int { return l.getStart(len(l.chunks)) }

func (l List[T]) getStart(chunkIndex int) int {
	if chunkIndex == 0 {
		return 0
	}
	return l.ends[chunkIndex-1]
}

// findChunk returns the chunk that holds the item at index, and the item's offset in it.
func (l List[T]) findChunk(index int) (chunkIndex, offset int) {
	chunkIndex, _ = slices.BinarySearch(l.ends, index+1)
	return chunkIndex, index - l.getStart(chunkIndex)
}

// Get returns the item at index. It panics if index is out of range.
func (l List[T]) Get(index int) T {
	chunkIndex, offset := l.findChunk(index)
	return l.chunks[chunkIndex].Items[offset]
}

// Search is [sort.Search] over the items.
func (l List[T]) Search(isAtOrAfter func(T) bool) int {
	return sort.Search(l.Len(), func(index int) bool { return isAtOrAfter(l.Get(index)) })
}

// Chunks iterates over the chunks, each with the index of its first item.
func (l List[T]) Chunks() iter.Seq2[int, *Chunk[T]] {
	return func(yield func(int, *Chunk[T]) bool) {
		for i, chunk := range l.chunks {
			if !yield(l.getStart(i), chunk) {
				return
			}
		}
	}
}

// All iterates over the items, each with its index.
func (l List[T]) All() iter.Seq2[int, T] {
	return func(yield func(int, T) bool) {
		for start, chunk := range l.Chunks() {
			for offset, item := range chunk.Items {
				if !yield(start+offset, item) {
					return
				}
			}
		}
	}
}

// ToSlice returns the items, which the caller must not modify. The result is nil only if l is.
func (l List[T]) ToSlice() []T {
	switch {
	case l.IsZero():
		return nil
	case len(l.chunks) == 1:
		return slices.Clip(l.chunks[0].Items)
	}
	items := make([]T, 0, l.Len())
	for _, chunk := range l.chunks {
		items = append(items, chunk.Items...)
	}
	return items
}

// Equal reports whether two lists have the same items. Nil equals empty.
func (l List[T]) Equal(other List[T]) bool {
	if l.Len() != other.Len() {
		return false
	}
	for index := 0; index < l.Len(); {
		a, b := l.getChunkSuffix(index), other.getChunkSuffix(index)
		length := min(len(a), len(b))
		if &a[0] != &b[0] && !slices.Equal(a[:length], b[:length]) {
			return false
		}
		index += length
	}
	return true
}

// getChunkSuffix returns the items from index to the end of its chunk.
func (l List[T]) getChunkSuffix(index int) []T {
	chunkIndex, offset := l.findChunk(index)
	return l.chunks[chunkIndex].Items[offset:]
}

// MarshalJSONTo writes an array.
func (l List[T]) MarshalJSONTo(encoder *jsontext.Encoder) error {
	if err := encoder.WriteToken(jsontext.BeginArray); err != nil {
		return err
	}
	for _, chunk := range l.chunks {
		for i := range chunk.Items {
			if err := json.MarshalEncode(encoder, &chunk.Items[i]); err != nil {
				return err
			}
		}
	}
	return encoder.WriteToken(jsontext.EndArray)
}

// UnmarshalJSONFrom reads an array or null.
func (l *List[T]) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	*l = List[T]{}
	token, err := decoder.ReadToken()
	if err != nil || token.Kind() == jsontext.KindNull {
		return err
	}
	if token.Kind() != jsontext.KindBeginArray {
		return errors.New("expected an array")
	}
	var builder Builder[T]
	var item, zero T
	for decoder.PeekKind() != jsontext.KindEndArray {
		item = zero
		if err := json.UnmarshalDecode(decoder, &item); err != nil {
			return err
		}
		builder.Append(item)
	}
	*l = builder.Build()
	_, err = decoder.ReadToken()
	return err
}
