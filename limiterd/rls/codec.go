package rls

import (
	"encoding/binary"
	"slices"
	"unsafe"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
)

// codec passes rate limit requests and responses through as bytes, and delegates health and reflection messages.
// The generated types would cost dozens of allocations per call, and would fail on a header value that is not
// UTF-8, after which Envoy would admit the request.
type codec struct{ encoding.CodecV2 }

func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	r, isRequest := v.(*request)
	if !isRequest {
		return c.CodecV2.Unmarshal(data, v)
	}
	r.message = slices.Grow(r.message[:0], data.Len())[:data.Len()]
	data.CopyTo(r.message)
	return nil
}

func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	if r, isResponse := v.(*response); isResponse {
		return r.buffers[:], nil
	}
	return c.CodecV2.Marshal(v)
}

// tag is a field's number and wire type. A known number with another type is skipped, like any unknown field.
type tag uint64

const (
	varint    = tag(protowire.VarintType)
	delimited = tag(protowire.BytesType)

	// The fields of both RateLimitDescriptor.Entry and HeaderValue.
	pairKey   = 1<<3 | delimited
	pairValue = 2<<3 | delimited

	// The field of UInt32Value and UInt64Value.
	wrappedValue = 1<<3 | varint
)

// field is the value of a varint or a length-delimited field.
type field struct {
	number uint64
	bytes  []byte
}

// viewString returns a string that shares the memory of b.
func viewString(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// consumeField parses the first field of message. A negative size means that it is malformed.
func consumeField(message []byte) (key tag, value field, size int) {
	number, wireType, tagSize := protowire.ConsumeTag(message)
	if tagSize < 0 {
		return 0, value, tagSize
	}
	switch wireType {
	case protowire.VarintType:
		value.number, size = protowire.ConsumeVarint(message[tagSize:])
	case protowire.BytesType:
		value.bytes, size = protowire.ConsumeBytes(message[tagSize:])
	default:
		size = protowire.ConsumeFieldValue(number, wireType, message[tagSize:])
	}
	if size < 0 {
		return 0, value, size
	}
	return tag(protowire.EncodeTag(number, wireType)), value, tagSize + size
}

func appendNumber(b []byte, key tag, number uint64) []byte {
	return binary.AppendUvarint(append(b, byte(key)), number)
}

func appendString(b []byte, key tag, text string) []byte {
	return append(appendNumber(b, key, uint64(len(text))), text...)
}

// appendWrappedNumber appends a message whose only field is number 1, a varint: a wrapper type, or a Duration in seconds.
func appendWrappedNumber(b []byte, key tag, number uint64) []byte {
	b, start := beginField(b, key)
	return endField(appendNumber(b, wrappedValue, number), start)
}

// beginField starts a length-delimited field, reserves one byte for its length, and returns the content's offset.
func beginField(b []byte, key tag) (grown []byte, start int) {
	b = append(b, byte(key), 0)
	return b, len(b)
}

// endField writes the length of the field whose content begins at start.
func endField(b []byte, start int) []byte {
	size := len(b) - start
	if size < 0x80 {
		b[start-1] = byte(size)
		return b
	}
	var length [binary.MaxVarintLen64]byte
	lengthSize := binary.PutUvarint(length[:], uint64(size))
	return slices.Replace(b, start-1, start, length[:lengthSize]...)
}
