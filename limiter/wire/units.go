package wire

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-faster/jx"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

// readUnits reads an object of amounts, and skips those that are null. The limiter validates names and ranges.
func (d *Decoder) readUnits() (limiter.Units, error) {
	if d.json.Next() == jx.Null {
		return nil, wrapSyntaxError(d.json.Null())
	}
	start := len(d.units)
	err := d.readObject(func(name []byte) error {
		if len(d.units)-start == rule.MaxUnits {
			return fmt.Errorf("more than %d units", rule.MaxUnits)
		}
		d.text = append(d.text, name...)
		nameCopy := unsafeString(d.text[len(d.text)-len(name):])
		amount, err := d.readCount()
		if amount != absentCount {
			d.units = append(d.units, limiter.UnitAmount{Name: nameCopy, Amount: amount})
		}
		return err
	})
	if len(d.units) == start {
		return nil, err
	}
	return slices.Clip(d.units[start:]), err
}

func encodeUnits(e *jx.Encoder, units limiter.Units) {
	if len(units) == 0 {
		return
	}
	e.FieldStart("units")
	e.ObjStart()
	for _, unit := range units {
		e.FieldStart(unit.Name)
		e.Int64(unit.Amount)
	}
	e.ObjEnd()
}

// ParseUnits parses the value of a Weir-Units header, such as "input_tokens=20, output_tokens=480". As in any HTTP
// list, empty elements are skipped.
func ParseUnits(text string) (units limiter.Units, err error) {
	for element := range strings.SplitSeq(text, ",") {
		element = strings.TrimSpace(element)
		if element == "" {
			continue
		}
		name, number, _ := strings.Cut(element, "=")
		amount, err := strconv.ParseInt(strings.TrimSpace(number), 10, 64)
		if err != nil {
			return nil, &limiter.RequestError{Field: "units", Problem: fmt.Sprintf("%.64q is not a name and a whole number, such as tokens=500", element)}
		}
		units = append(units, limiter.UnitAmount{Name: strings.TrimSpace(name), Amount: amount})
	}
	return units, units.Validate()
}
