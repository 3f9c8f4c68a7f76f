package wire

import (
	"errors"
	"fmt"

	"github.com/weir-limiter/weir/limiter"
)

// DecodeSettlement decodes the body of POST /settle.
func (d *Decoder) DecodeSettlement(body []byte) (limiter.Settlement, error) {
	const ticketBit, statusBit, settledCostBit, settledUnitsBit = 0, 1, 2, 3
	d.reset(body)
	var settlement limiter.Settlement
	var seen fieldSet
	err := d.readObject(func(name []byte) (err error) {
		switch string(name) {
		case "ticket":
			settlement.Ticket, err = d.readString()
			return seen.add(ticketBit, err)
		case "status":
			settlement.Status, err = d.readStatus()
			return seen.add(statusBit, err)
		case "cost":
			cost, err := d.readCount()
			if cost != absentCount {
				settlement.Cost = &cost
			}
			return seen.add(settledCostBit, err)
		case "units":
			settlement.Units, err = d.readUnits()
			return seen.add(settledUnitsBit, err)
		}
		return errors.New("unknown field: a settlement has ticket, status, cost and units")
	})
	if err == nil && settlement.Ticket == "" {
		err = &limiter.RequestError{Field: "ticket", Problem: "missing: send the ticket that the check returned"}
	}
	return settlement, d.finishBody(err)
}

func (d *Decoder) readStatus() (int, error) {
	status, err := d.readCount()
	if status == absentCount {
		return 0, err
	}
	if status < 100 || status > 599 {
		return 0, fmt.Errorf("must be an HTTP status from 100 to 599, not %d", status)
	}
	return int(status), nil
}

// AppendSettlement appends the body of POST /settle.
func AppendSettlement(b []byte, s limiter.Settlement) []byte { return append(b, marshal(s)...) }
