package wire

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"unsafe"

	"github.com/go-faster/jx"

	"github.com/weir-limiter/weir/limiter"
)

var errDuplicateField = errors.New("given twice")

// fieldSet has one bit for each field of an object that has been read.
type fieldSet uint32

func (s *fieldSet) has(bit int) bool { return *s&(1<<bit) != 0 }

// add records a field. It returns readErr, the error of reading its value, or else an error for a duplicate.
func (s *fieldSet) add(bit int, readErr error) error {
	if readErr == nil && s.has(bit) {
		return errDuplicateField
	}
	*s |= 1 << bit
	return readErr
}

func (d *Decoder) reset(body []byte) {
	d.json.ResetBytes(bytes.TrimPrefix(body, []byte("\ufeff")))
	d.text = d.text[:0]
	d.attributes = d.attributes[:0]
	d.units = d.units[:0]
	d.checks = d.checks[:0]
}

// finishBody rejects trailing data, and attributes err to the field "body" if it names no other.
func (d *Decoder) finishBody(err error) error {
	if err == nil {
		if d.json.Next() == jx.Invalid && d.json.Skip() == io.EOF { //nolint:errorlint // a wrapped EOF is a truncated value
			return nil
		}
		err = errors.New("not valid JSON: there is more after the closing brace")
	}
	if _, hasField := errors.AsType[*limiter.RequestError](err); hasField {
		return err
	}
	return &limiter.RequestError{Field: "body", Problem: err.Error()}
}

// readObject calls readValue for each member of an object, and adds the member's name to its error.
func (d *Decoder) readObject(readValue func(name []byte) error) error {
	if d.json.Next() != jx.Object {
		return d.newTypeError("a JSON object")
	}
	members, err := d.json.ObjIter()
	if err != nil {
		return wrapSyntaxError(err)
	}
	for members.Next() {
		if err := readValue(members.Key()); err != nil {
			return prefixField(fmt.Sprintf("%.64s", members.Key()), err)
		}
	}
	return wrapSyntaxError(members.Err())
}

// readString treats null as an absent field, as do the other read methods.
func (d *Decoder) readString() (string, error) {
	if d.json.Next() != jx.String {
		return "", d.requireNull("a string")
	}
	start := len(d.text)
	text, err := d.json.StrAppend(d.text)
	if err != nil {
		return "", wrapSyntaxError(err)
	}
	if len(text)-start > MaxValue {
		return "", fmt.Errorf("longer than %d bytes", MaxValue)
	}
	d.text = text
	return unsafeString(text[start:]), nil
}

func (d *Decoder) readBool() (bool, error) {
	if d.json.Next() != jx.Bool {
		return false, d.requireNull("true or false")
	}
	value, err := d.json.Bool()
	return value, wrapSyntaxError(err)
}

// absentCount is what readCount returns for null, and with an error.
const absentCount = -1

// readCount reads a non-negative integer, also in floating-point notation (20.0, 2e3) where that is exact.
func (d *Decoder) readCount() (int64, error) {
	if d.json.Next() != jx.Number {
		return absentCount, d.requireNull("a whole number")
	}
	raw, err := d.json.Raw()
	if err != nil {
		return absentCount, wrapSyntaxError(err)
	}
	if integer, err := strconv.ParseInt(unsafeString(raw), 10, 64); err == nil && integer >= 0 {
		return integer, nil
	}
	number, err := strconv.ParseFloat(unsafeString(raw), 64)
	if err == nil && number >= 0 && number < 1<<53 && number == math.Trunc(number) {
		return int64(number), nil
	}
	return absentCount, fmt.Errorf("must be a whole number from 0 to %d, not %.32s", int64(math.MaxInt64), []byte(raw))
}

// requireNull consumes a null. For any other value it returns an error that names expectedType.
func (d *Decoder) requireNull(expectedType string) error {
	if d.json.Next() == jx.Null {
		return wrapSyntaxError(d.json.Null())
	}
	return d.newTypeError(expectedType)
}

func (d *Decoder) newTypeError(expectedType string) error {
	actualType := d.json.Next()
	if actualType == jx.Invalid || d.json.Skip() != nil {
		return fmt.Errorf("not valid JSON: expected %s", expectedType)
	}
	return fmt.Errorf("must be %s, not a JSON %s", expectedType, actualType)
}

func wrapSyntaxError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("not valid JSON: %w", err)
}

// prefixField prepends name to the field path of err.
func prefixField(name string, err error) error {
	inner, hasField := errors.AsType[*limiter.RequestError](err)
	if !hasField {
		return &limiter.RequestError{Field: name, Problem: err.Error()}
	}
	if !strings.HasPrefix(inner.Field, "[") {
		name += "."
	}
	return &limiter.RequestError{Field: name + inner.Field, Problem: inner.Problem}
}

// unsafeString shares memory with b.
func unsafeString(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
