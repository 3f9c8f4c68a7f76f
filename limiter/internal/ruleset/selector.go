package ruleset

import (
	"cmp"
	"slices"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/units"
	"github.com/weir-limiter/weir/rule"
)

// Selector looks up a subject in a rule's except, costs, overrides and priorities. Each list gives one result per
// interpretation of the request's path. The strictest applies, so that no spelling of a path relaxes a limit.
// It holds scratch space, and is not safe for concurrent use.
type Selector struct {
	positions []int32
}

// NewSelector returns a selector that uses buffer until it needs more.
func NewSelector(buffer []int32) Selector { return Selector{buffer} }

// MatchExceptions reports whether every interpretation, and whether any, matches an exception of r.
func (s *Selector) MatchExceptions(r *Rule, subject *rule.Subject) (everyPath, anyPath bool) {
	if r.exceptions == nil {
		return false, false
	}
	return s.matchExceptionList(r, subject)
}

// The work on a list is kept out of the exported methods, so that their test for an empty list is inlined.

func (s *Selector) matchExceptionList(r *Rule, subject *rule.Subject) (everyPath, anyPath bool) {
	s.positions = r.exceptions.AppendFirstMatches(s.positions[:0], subject, nil)
	return slices.Min(s.positions) != rule.NoMatch, slices.Max(s.positions) != rule.NoMatch
}

// FindException returns the exception that exempts subject from r, if there is one.
func (s *Selector) FindException(r *Rule, subject *rule.Subject) (exception rule.Match, isExempt bool) {
	if isExempt, _ := s.MatchExceptions(r, subject); !isExempt {
		return nil, false
	}
	return r.Config.Except[s.positions[0]], true
}

// SelectCost returns the highest cost multiplier.
func (s *Selector) SelectCost(r *Rule, subject *rule.Subject) int64 {
	if r.costs == nil {
		return 1
	}
	return s.selectFromCostList(r, subject)
}

func (s *Selector) selectFromCostList(r *Rule, subject *rule.Subject) (highest int64) {
	s.positions = r.costs.AppendFirstMatches(s.positions[:0], subject, nil)
	for _, position := range s.positions {
		cost := int64(1)
		if position != rule.NoMatch {
			cost = r.Config.Costs[position].Cost
		}
		highest = max(highest, cost)
	}
	return highest
}

// HasUnit reports whether r counts a unit, and so is charged by SelectPrice instead of SelectCost.
func (r *Rule) HasUnit() bool { return r.prices != nil }

// SelectPrice returns the price with the highest charge for amounts, or among equals the highest factors.
func (s *Selector) SelectPrice(r *Rule, subject *rule.Subject, amounts units.List) *units.Price {
	defaultPrice := &r.prices[len(r.prices)-1]
	if r.costs == nil {
		return defaultPrice
	}
	var highest *units.Price
	s.positions = r.costs.AppendFirstMatches(s.positions[:0], subject, nil)
	for _, position := range s.positions {
		price := defaultPrice
		if position != rule.NoMatch {
			price = &r.prices[position]
		}
		if highest == nil || cmp.Or(
			cmp.Compare(price.ComputeCharge(amounts), highest.ComputeCharge(amounts)),
			cmp.Compare(price.SumFactors(), highest.SumFactors())) > 0 {
			highest = price
		}
	}
	return highest
}

// SelectVariant returns the lowest limit, from the overrides that have not expired at now, or else from the
// subject's tier or the rule itself.
func (s *Selector) SelectVariant(r *Rule, subject *rule.Subject, now algorithm.Micros) *LimitVariant {
	if r.overrides == nil && r.tierVariants == nil {
		return r.ownVariant
	}
	return s.selectOtherVariant(r, subject, now)
}

func (s *Selector) selectOtherVariant(r *Rule, subject *rule.Subject, now algorithm.Micros) *LimitVariant {
	if r.overrides == nil {
		return r.getTierVariant(subject.Tier)
	}
	variant, _ := s.selectOverride(r, subject, now)
	return variant
}

// FindOverride returns the override whose limit SelectVariant selects, if there is one.
func (s *Selector) FindOverride(r *Rule, subject *rule.Subject, now algorithm.Micros) (override rule.Override, applies bool) {
	if r.overrides == nil {
		return override, false
	}
	_, slot := s.selectOverride(r, subject, now)
	if slot == rule.NoMatch {
		return override, false
	}
	return r.overrides.getOverride(slot).Unpack(), true
}

func (s *Selector) selectOverride(r *Rule, subject *rule.Subject, now algorithm.Micros) (lowest *LimitVariant, lowestSlot int32) {
	table := r.overrides
	var isExpired func(slot int32) bool
	if table.base.expiries != nil || table.delta.expiries != nil {
		isExpired = func(slot int32) bool { return table.hasExpired(slot, now) }
	}
	s.positions = table.index.AppendFirstMatches(s.positions[:0], subject, isExpired)
	for _, slot := range s.positions {
		variant := r.getTierVariant(subject.Tier)
		if slot != rule.NoMatch {
			variant = table.getVariant(slot)
		}
		if lowest == nil || cmp.Or(cmp.Compare(variant.Limit, lowest.Limit), cmp.Compare(variant.Capacity, lowest.Capacity)) < 0 {
			lowest = variant
			lowestSlot = slot
		}
	}
	return lowest, lowestSlot
}

// SelectPriority returns the lowest priority, from the rule's priorities or from the request itself.
func (s *Selector) SelectPriority(r *Rule, subject *rule.Subject) rule.Priority {
	if r.priorities == nil {
		return subject.Priority
	}
	lowest := rule.Critical
	s.positions = r.priorities.AppendFirstMatches(s.positions[:0], subject, nil)
	for _, position := range s.positions {
		priority := subject.Priority
		if position != rule.NoMatch {
			priority = r.Config.Priorities[position].Priority
		}
		if priority.Rank() > lowest.Rank() {
			lowest = priority
		}
	}
	return lowest
}
