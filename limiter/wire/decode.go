// Package wire is the HTTP form of checks and decisions: the JSON bodies and the response headers.
// Every entry point reads and writes them here, without allocating.
package wire

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-faster/jx"

	"github.com/weir-limiter/weir/internal/requestfield"
	"github.com/weir-limiter/weir/limiter"
)

// Limits on a request body. docs/worker.md lists them.
const (
	// MaxBody is the size of any body in bytes. It holds MaxBatch checks of 1 KB each.
	MaxBody = 1 << 20
	// MaxBatch is the number of checks in a batch. It bounds the time that a batch holds shard locks.
	MaxBatch = 1000
	// MaxAttributes is the number of custom attributes in a check: as many as a rule can match on.
	MaxAttributes = 64
	// MaxName is the size of an attribute's name in bytes, as in a rule.
	MaxName = 128
	// MaxValue is the size of any other string in bytes: twice nginx's limit for one header.
	MaxValue = 16 << 10
)

// Decoder decodes request bodies strictly. Every error is a [*limiter.RequestError] that names the field.
// The zero value is ready. A result points into the decoder's buffers, and is valid until the next call.
type Decoder struct {
	json       jx.Decoder
	text       []byte
	attributes []limiter.Attribute
	units      limiter.Units
	checks     []limiter.Request
}

// Batch is the body of POST /check/batch.
type Batch struct {
	Checks []limiter.Request
	// Together requests that all checks be charged, or none.
	Together bool
}

// ParseCheck decodes the body of POST /check into a request that the caller may keep.
func ParseCheck(body []byte) (limiter.Request, error) {
	var request limiter.Request
	err := new(Decoder).DecodeCheck(body, &request)
	return request, err
}

// DecodeCheck decodes the body of POST /check.
func (d *Decoder) DecodeCheck(body []byte, request *limiter.Request) error {
	d.reset(body)
	return d.finishBody(d.readCheck(request))
}

// DecodeBatch decodes the body of POST /check/batch.
func (d *Decoder) DecodeBatch(body []byte) (Batch, error) {
	const checksBit, togetherBit = 0, 1
	d.reset(body)
	var batch Batch
	var seen fieldSet
	err := d.readObject(func(name []byte) (err error) {
		switch string(name) {
		case "checks":
			return seen.add(checksBit, d.readChecks())
		case "together":
			batch.Together, err = d.readBool()
			return seen.add(togetherBit, err)
		}
		return errors.New("unknown field: a batch has checks and together")
	})
	if err == nil && !seen.has(checksBit) {
		err = &limiter.RequestError{Field: "checks", Problem: `missing: send {"checks":[…]}`}
	}
	batch.Checks = d.checks
	return batch, d.finishBody(err)
}

var errUnknownCheckField = errors.New("unknown field: a check has " + strings.Join(requestfield.Names[:], ", ") +
	", cost, units, estimate, peek, want_ticket and preflight; put anything else in attributes")

// The bits, in a check's fieldSet, of the fields that are not strings.
const (
	costBit = requestfield.Count + iota
	attributesBit
	unitsBit
	estimateBit
	peekBit
	wantTicketBit
	preflightBit
)

func (d *Decoder) readCheck(r *limiter.Request) error {
	*r = limiter.Request{}
	stringFields := requestfield.List(r)
	var seen fieldSet
	return d.readObject(func(name []byte) (err error) {
		index := slices.Index(requestfield.Names[:], unsafeString(name))
		if index < 0 {
			return seen.add(d.readTypedField(r, name))
		}
		*stringFields[index], err = d.readString()
		return seen.add(index, err)
	})
}

// readTypedField reads a field of a check that is not a string, and returns its bit.
func (d *Decoder) readTypedField(r *limiter.Request, name []byte) (bit int, err error) {
	switch string(name) {
	case "cost":
		cost, err := d.readCount()
		r.Cost = max(cost, 0)
		r.Peek = r.Peek || cost == 0
		return costBit, err
	case "attributes":
		r.Attributes, err = d.readAttributes()
		return attributesBit, err
	case "units":
		r.Units, err = d.readUnits()
		return unitsBit, err
	case "estimate":
		r.IsEstimate, err = d.readBool()
		return estimateBit, err
	case "peek":
		peek, err := d.readBool()
		r.Peek = r.Peek || peek
		return peekBit, err
	case "want_ticket":
		r.WantTicket, err = d.readBool()
		return wantTicketBit, err
	case "preflight":
		r.Preflight, err = d.readBool()
		return preflightBit, err
	}
	return 0, errUnknownCheckField
}

func (d *Decoder) readChecks() error {
	if d.json.Next() != jx.Array {
		return d.newTypeError("a list of checks")
	}
	list, err := d.json.ArrIter()
	if err != nil {
		return wrapSyntaxError(err)
	}
	d.checks = d.checks[:0]
	for i := 0; list.Next(); i++ {
		if i == MaxBatch {
			return fmt.Errorf("more than %d checks: split the batch", MaxBatch)
		}
		d.checks = append(d.checks, limiter.Request{})
		if err := d.readCheck(&d.checks[i]); err != nil {
			return prefixField("["+strconv.Itoa(i)+"]", err)
		}
	}
	return wrapSyntaxError(list.Err())
}

func (d *Decoder) readAttributes() ([]limiter.Attribute, error) {
	if d.json.Next() == jx.Null {
		return nil, wrapSyntaxError(d.json.Null())
	}
	start := len(d.attributes)
	err := d.readObject(func(name []byte) error {
		switch {
		case len(name) == 0 || len(name) > MaxName:
			return fmt.Errorf("a name has 1 to %d bytes", MaxName)
		case len(d.attributes)-start == MaxAttributes:
			return fmt.Errorf("more than %d attributes", MaxAttributes)
		}
		for _, previous := range d.attributes[start:] {
			if previous.Name == string(name) {
				return errDuplicateField
			}
		}
		d.text = append(d.text, name...)
		nameCopy := unsafeString(d.text[len(d.text)-len(name):])
		value, err := d.readString()
		d.attributes = append(d.attributes, limiter.Attribute{Name: nameCopy, Value: value})
		return err
	})
	if len(d.attributes) == start {
		return nil, err
	}
	return slices.Clip(d.attributes[start:]), err
}
