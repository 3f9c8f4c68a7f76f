package rule

import (
	"encoding/json"
	"maps"
	"slices"
)

// Limits of units. A ticket carries a check's units, so they bound its size at about 1 kB.
const (
	MaxUnits         = 16 // in one check, settlement or mapping of weights
	MaxUnitNameBytes = 32
)

// UnitNameSyntax describes the names that [IsUnitName] accepts.
const UnitNameSyntax = "use 1 to 32 lower-case letters, digits and underscores, such as input_tokens"

// requestsUnit is the explicit spelling of the default, an empty [Rule.Unit].
const requestsUnit = "requests"

// IsUnitName reports whether name is a valid name of a unit.
func IsUnitName(name string) bool {
	for i := range len(name) {
		if c := name[i]; (c < 'a' || c > 'z') && (c < '0' || c > '9') && c != '_' {
			return false
		}
	}
	return name != "" && len(name) <= MaxUnitNameBytes
}

// MarshalJSON writes either the cost or the weights.
func (c Cost) MarshalJSON() ([]byte, error) {
	fields := struct {
		Match   Match              `json:"match"`
		Cost    *int64             `json:"cost,omitempty"`
		Weights map[string]float64 `json:"weights,omitempty"`
	}{Match: c.Match, Weights: c.Weights}
	if len(c.Weights) == 0 || c.Cost != 0 {
		fields.Cost = &c.Cost
	}
	return json.Marshal(fields)
}

func readCost(r *jsonReader) (cost Cost) {
	errorCount := len(r.errors)
	hasCost := false
	r.readFields(costSpec, func(name string) {
		switch name {
		case "match":
			cost.Match = readMatch(r)
		case "cost":
			cost.Cost = r.readInteger()
			hasCost = true
		case "weights":
			cost.Weights = readWeights(r, "a mapping of units to weights, such as {input_tokens: 3}")
		}
	})
	if !hasCost && len(cost.Weights) == 0 && len(r.errors) == errorCount {
		r.failField("cost", "missing: say what a matching request costs; 0 is free")
	}
	return cost
}

func (n *normalizer) normalizeUnit(unit string) string {
	if unit == "" || unit == requestsUnit {
		return ""
	}
	n.validateUnitName(unit)
	return unit
}

func (n *normalizer) validateUnitName(name string) {
	if !IsUnitName(name) {
		n.fail("%q is not a unit name: %s", truncateText(name), UnitNameSyntax)
	}
}

func (n *normalizer) normalizeUnitWeights(cost Cost) map[string]float64 {
	if len(cost.Weights) == 0 || !n.validateCount(len(cost.Weights), MaxUnits, "units") {
		return nil
	}
	if cost.Cost != 0 {
		n.fail("an entry has either cost or weights: remove one")
	}
	for _, name := range slices.Sorted(maps.Keys(cost.Weights)) {
		n.validateUnitName(name)
		if weight := cost.Weights[name]; !(weight >= 0 && weight <= MaxWeight) {
			n.fail("%v is out of range: use a number from 0 to %.0f", weight, MaxWeight)
		}
	}
	return maps.Clone(cost.Weights)
}

// validateUnitCombination rejects a unit that the algorithm can't count, and weights without a unit.
func (n *normalizer) validateUnitCombination(r *Rule) {
	if r.Unit != "" && r.Algorithm == Concurrency {
		n.failField("unit", "concurrency counts requests in flight: remove it, or use another algorithm")
	}
	if r.Unit == "" && r.HasWeights() {
		n.failField("unit", "missing: an entry of costs has weights, so name the unit that they replace, such as tokens")
	}
}

// formatAmount formats an amount with the rule's unit, if it has one.
func (r *Rule) formatAmount(amount int64) string {
	switch {
	case r.Unit == "":
		return formatThousands(amount)
	case r.HasWeights():
		return formatThousands(amount) + " weighted " + r.Unit
	}
	return formatThousands(amount) + " " + r.Unit
}

// HasWeights reports whether any entry of r.Costs has weights.
func (r *Rule) HasWeights() bool {
	return slices.ContainsFunc(r.Costs, func(cost Cost) bool { return cost.Weights != nil })
}
