// Package units holds the named amounts of a check or a settlement, and computes what a rule charges for them.
package units

import (
	"encoding/json/v2"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/weir-limiter/weir/rule"
)

// Amount is a quantity of one unit.
type Amount struct {
	Name   string
	Amount int64
}

// List has at most one amount per unit. In JSON it is an object, such as {"tokens":500}.
type List []Amount

// FromMap returns the amounts sorted by name.
func FromMap(amounts map[string]int64) (list List) {
	for _, name := range slices.Sorted(maps.Keys(amounts)) {
		list = append(list, Amount{name, amounts[name]})
	}
	return list
}

// Find returns the amount of the unit with that name.
func (list List) Find(name string) (amount int64, isPresent bool) {
	for i := range list {
		if list[i].Name == name {
			return list[i].Amount, true
		}
	}
	return 0, false
}

// Merge returns a new list with the amounts of updates, and those of list for all other units.
func (list List) Merge(updates List) List {
	merged := slices.Clone(updates)
	for _, amount := range list {
		if _, isUpdated := updates.Find(amount.Name); !isUpdated {
			merged = append(merged, amount)
		}
	}
	return merged
}

// Validate returns a [*rule.FieldError] for an invalid name or amount, a duplicate, or more than [rule.MaxUnits].
func (list List) Validate() error {
	if len(list) > rule.MaxUnits {
		return &rule.FieldError{Field: "units", Problem: fmt.Sprintf("more than %d units", rule.MaxUnits)}
	}
	for i, amount := range list {
		if !rule.IsUnitName(amount.Name) {
			return &rule.FieldError{Field: "units", Problem: fmt.Sprintf("%.64q is not a unit name: %s", amount.Name, rule.UnitNameSyntax)}
		}
		if amount.Amount < 0 || amount.Amount > rule.MaxLimit {
			return &rule.FieldError{Field: "units." + amount.Name, Problem: fmt.Sprintf("must be from 0 to %d", int64(rule.MaxLimit))}
		}
		if _, isDuplicate := list[:i].Find(amount.Name); isDuplicate {
			return &rule.FieldError{Field: "units." + amount.Name, Problem: "given twice"}
		}
	}
	return nil
}

// MarshalJSON writes an object.
func (list List) MarshalJSON() ([]byte, error) {
	amounts := make(map[string]int64, len(list))
	for _, amount := range list {
		amounts[amount.Name] = amount.Amount
	}
	return json.Marshal(amounts, json.Deterministic(true))
}

// UnmarshalJSON reads an object.
func (list *List) UnmarshalJSON(data []byte) error {
	var amounts map[string]int64
	err := json.Unmarshal(data, &amounts)
	*list = FromMap(amounts)
	return err
}

// Price converts a request's amounts to the charge of one rule.
type Price struct {
	// Unit's amount times Multiplier is the charge, unless the request has an amount for one of Weights.
	Unit       string
	Multiplier int64
	Weights    []Weight
}

// Weight is the charge for one of a unit.
type Weight struct {
	Unit   string
	Factor float64
}

// NewPrice returns the price that an entry of a rule's costs sets.
func NewPrice(unit string, cost rule.Cost) Price {
	if cost.Weights == nil {
		return Price{Unit: unit, Multiplier: cost.Cost}
	}
	price := Price{Unit: unit, Multiplier: 1}
	for _, name := range slices.Sorted(maps.Keys(cost.Weights)) { // sorted, so that every worker rounds alike
		price.Weights = append(price.Weights, Weight{name, cost.Weights[name]})
	}
	return price
}

// roundingTolerance keeps a sum such as 0.1 × 30, which is just above 3 in floating point, from being rounded up to 4.
const roundingTolerance = 1e-6

// ComputeCharge returns the charge for amounts, rounded up to an integer and at most [rule.MaxLimit].
func (p *Price) ComputeCharge(amounts List) float64 {
	var charge float64
	hasWeightedAmount := false
	for _, weight := range p.Weights {
		amount, isPresent := amounts.Find(weight.Unit)
		hasWeightedAmount = hasWeightedAmount || isPresent
		charge += float64(float64(amount) * weight.Factor) // the conversion forbids fused multiply-add
	}
	if !hasWeightedAmount {
		amount, _ := amounts.Find(p.Unit)
		charge = float64(amount) * float64(p.Multiplier)
	}
	return min(max(math.Ceil(charge-roundingTolerance), 0), rule.MaxLimit)
}

// DependsOn reports whether amounts has any unit that p charges for.
func (p *Price) DependsOn(amounts List) bool {
	return slices.ContainsFunc(amounts, func(amount Amount) bool {
		return amount.Name == p.Unit || slices.ContainsFunc(p.Weights, func(weight Weight) bool { return weight.Unit == amount.Name })
	})
}

// SumFactors returns the charge for one of each unit. It is 0 only if p is free.
func (p *Price) SumFactors() float64 {
	if p.Weights == nil {
		return float64(p.Multiplier)
	}
	var sum float64
	for _, weight := range p.Weights {
		sum += weight.Factor
	}
	return sum
}
