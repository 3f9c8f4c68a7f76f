package ticket

import (
	"math"

	"github.com/weir-limiter/weir/limiter/internal/units"
)

// The fields that formatWithUnits adds.

func (raw encoder) appendUnits(list units.List) encoder {
	raw = raw.appendNumbers(uint64(len(list)))
	for _, amount := range list {
		raw = raw.appendString(amount.Name).appendNumbers(uint64(amount.Amount))
	}
	return raw
}

func (d *decoder) readUnits() (list units.List) {
	for range d.readNumber() {
		list = append(list, units.Amount{Name: d.readString(), Amount: int64(d.readNumber())})
	}
	return list
}

func (raw encoder) appendUnitCharge(c *Charge) encoder {
	if c.Price == nil {
		return raw.appendString("")
	}
	raw = raw.appendString(c.Price.Unit).appendString(c.Attributes)
	raw = raw.appendNumbers(uint64(c.Charged), uint64(c.Price.Multiplier), uint64(len(c.Price.Weights)))
	for _, weight := range c.Price.Weights {
		raw = raw.appendString(weight.Unit).appendNumbers(math.Float64bits(weight.Factor))
	}
	return raw
}

func (d *decoder) readUnitCharge(c *Charge) {
	unit := d.readString()
	if unit == "" {
		return
	}
	c.Attributes = d.readString()
	c.Charged = int64(d.readNumber())
	c.Price = &units.Price{Unit: unit, Multiplier: int64(d.readNumber())}
	for range d.readNumber() {
		c.Price.Weights = append(c.Price.Weights, units.Weight{Unit: d.readString(), Factor: math.Float64frombits(d.readNumber())})
	}
}

// GetUnit returns the unit that c's rule had at the check, or "".
func (c *Charge) GetUnit() string {
	if c.Price == nil {
		return ""
	}
	return c.Price.Unit
}
