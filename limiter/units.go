package limiter

import "github.com/weir-limiter/weir/limiter/internal/units"

// Units are the named amounts of a request, such as its tokens: at most one per name, and at most 16. In JSON they are
// an object, such as {"tokens":500}.
type Units = units.List

// UnitAmount is one entry of [Units].
type UnitAmount = units.Amount

// NewUnits converts a map from names to amounts.
func NewUnits(amounts map[string]int64) Units { return units.FromMap(amounts) }

// setPrice sets the amounts of a match whose rule has a unit. A request without an amount is admitted while the
// balance is positive, and charged when it is settled.
func (m *ruleMatch) setPrice(request *requestState, price *units.Price) {
	m.price = price
	m.multiplier = 1
	charge := price.ComputeCharge(request.units)
	if request.isEstimate && len(m.variant.Subcounters) > 0 {
		charge = min(charge, m.variant.Subcounters[0].Limit.Capacity) // the first subcounter is the smallest
	}
	required := charge
	if charge == 0 && price.SumFactors() > 0 {
		required = 1
	}
	m.setAmounts(request, required, charge)
}
