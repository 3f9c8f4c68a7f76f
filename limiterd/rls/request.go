package rls

import (
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/weir-limiter/weir/limiter/wire"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/rule/envoy"
)

// request is a RateLimitRequest. Its strings point into message, and all its memory is reused.
type request struct {
	message     []byte
	domain      string
	hits        uint64
	quotaMode   quotaMode
	descriptors []descriptor
	// entries backs the entries of every descriptor.
	entries   envoy.Entries
	malformed bool
}

// quotaMode is a request's quota_mode. It is unrelated to the quota_mode of a configured descriptor.
type quotaMode uint64

const (
	modeDefault quotaMode = iota
	modeCheckAndConsume
	modeCheck
	modeConsume
)

// descriptor is a RateLimitDescriptor.
type descriptor struct {
	entries           envoy.Entries
	hits              uint64
	hasHits, isRefund bool

	// The descriptor's own limit, a RateLimitOverride.
	hasLimit                              bool
	requestsPerUnit, unit, unitMultiplier uint64
}

const (
	requestDomain     = 1<<3 | delimited
	requestDescriptor = 2<<3 | delimited
	requestHits       = 3<<3 | varint
	requestQuotaMode  = 4<<3 | varint

	descriptorEntry        = 1<<3 | delimited
	descriptorLimit        = 2<<3 | delimited
	descriptorHits         = 3<<3 | delimited
	descriptorNegativeHits = 4<<3 | varint

	overridePerUnit    = 1<<3 | varint
	overrideUnit       = 2<<3 | varint
	overrideMultiplier = 3<<3 | delimited
)

// iterateFields yields the fields of a message, and sets r.malformed if it cannot be parsed.
func (r *request) iterateFields(message []byte) iter.Seq2[tag, field] {
	return func(yield func(tag, field) bool) {
		for len(message) > 0 {
			key, value, size := consumeField(message)
			if size < 0 {
				r.malformed = true
				return
			}
			if !yield(key, value) {
				return
			}
			message = message[size:]
		}
	}
}

func (r *request) parse() error {
	*r = request{message: r.message, descriptors: r.descriptors[:0], entries: r.entries[:0]}
	for key, value := range r.iterateFields(r.message) {
		switch key {
		case requestDomain:
			r.domain = viewString(value.bytes)
		case requestHits:
			r.hits = uint64(uint32(value.number))
		case requestQuotaMode:
			r.quotaMode = quotaMode(value.number)
		case requestDescriptor:
			d := r.parseDescriptor(value.bytes)
			if len(d.entries) > envoy.MaxEntries {
				return fmt.Errorf("descriptors[%d].entries: at most %d are allowed", len(r.descriptors), envoy.MaxEntries)
			}
			if len(r.descriptors) == wire.MaxBatch {
				return fmt.Errorf("descriptors: at most %d are allowed", wire.MaxBatch)
			}
			r.descriptors = append(r.descriptors, d)
		}
	}
	return r.validate()
}

func (r *request) validate() error {
	switch {
	case r.malformed:
		return errors.New("the message is not a RateLimitRequest")
	case r.domain == "":
		return errors.New("domain: must not be empty")
	case len(r.descriptors) == 0:
		return errors.New("descriptors: must not be empty")
	case r.quotaMode > modeConsume:
		return fmt.Errorf("quota_mode: %d is unknown: use CHECK_AND_CONSUME, CHECK or CONSUME", int64(r.quotaMode))
	case r.quotaMode == modeCheck && slices.ContainsFunc(r.descriptors, func(d descriptor) bool { return d.isRefund }):
		return errors.New("quota_mode: CHECK changes no counter, so it cannot be combined with is_negative_hits")
	}
	return nil
}

func (r *request) parseDescriptor(message []byte) (d descriptor) {
	first := len(r.entries)
	for key, value := range r.iterateFields(message) {
		switch key {
		case descriptorEntry:
			if len(r.entries)-first <= envoy.MaxEntries {
				r.entries = append(r.entries, r.parseEntry(value.bytes))
			}
		case descriptorLimit:
			r.parseOverride(value.bytes, &d)
		case descriptorHits:
			d.hits = r.parseWrappedNumber(value.bytes)
			d.hasHits = true
		case descriptorNegativeHits:
			d.isRefund = value.number != 0
		}
	}
	d.entries = r.entries[first:]
	return d
}

func (r *request) parseEntry(message []byte) (entry rule.Attribute) {
	for key, value := range r.iterateFields(message) {
		switch key {
		case pairKey:
			entry.Name = viewString(value.bytes)
		case pairValue:
			entry.Value = viewString(value.bytes)
		}
	}
	return entry
}

func (r *request) parseOverride(message []byte, d *descriptor) {
	d.hasLimit = true
	for key, value := range r.iterateFields(message) {
		switch key {
		case overridePerUnit:
			d.requestsPerUnit = uint64(uint32(value.number))
		case overrideUnit:
			d.unit = value.number
		case overrideMultiplier:
			d.unitMultiplier = r.parseWrappedNumber(value.bytes)
		}
	}
}

func (r *request) parseWrappedNumber(message []byte) (number uint64) {
	for key, value := range r.iterateFields(message) {
		if key == wrappedValue {
			number = value.number
		}
	}
	return number
}
