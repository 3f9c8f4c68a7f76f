package rule

import (
	"cmp"
	"math"
)

// minDivisibleLimit is the smallest limit that regions divide by default: from 100 on, rounding a share changes it by
// at most 1% of the limit.
const minDivisibleLimit = 100

// WithDefaults returns r with every empty field that has a default filled in.
func (r Rule) WithDefaults() Rule {
	r.Algorithm = cmp.Or(r.Algorithm, TokenBucket)
	r.Purpose = cmp.Or(r.Purpose, Plan)
	r.Action = cmp.Or(r.Action, Reject)
	if r.Per == nil {
		r.Per = r.Scope.getDefaultPer()
	}
	switch r.Algorithm {
	case TokenBucket:
		r.Burst = cmp.Or(r.Burst, r.Limit)
	case GCRA:
		r.Burst = cmp.Or(r.Burst, 1)
	case Concurrency:
		r.Consistency = cmp.Or(r.Consistency, Strict)
	}
	switch r.Purpose {
	case Abuse:
		r.Consistency = cmp.Or(r.Consistency, Strict)
		r.OnFailure = cmp.Or(r.OnFailure, FailClosed)
	case Capacity:
		r.OnFailure = cmp.Or(r.OnFailure, FailLocal)
	}
	r.Consistency = cmp.Or(r.Consistency, Auto)
	r.OnFailure = cmp.Or(r.OnFailure, FailOpen)
	if r.Regions.Mode == "" && r.Regions.Shares == nil {
		r.Regions.Mode = ByDemand
		if r.Adaptive != nil || r.Consistency == Strict || r.Consistency == Local || min(r.Limit, r.Capacity()) < minDivisibleLimit {
			r.Regions.Mode = EachRegion
		}
	}
	return r
}

func (s Scope) getDefaultPer() []string {
	if s == ScopeGlobal || s == ScopeRoute {
		return []string{}
	}
	return []string{string(s)}
}

// IsPerTenant reports whether r has exactly one counter for each tenant.
func (r *Rule) IsPerTenant() bool {
	return r.Per == nil && r.Scope == ScopeTenant || len(r.Per) == 1 && r.Per[0] == AttrTenant
}

// Capacity returns the maximum that one subject can spend at once.
func (r Rule) Capacity() int64 {
	return r.OverrideCapacity(Override{Limit: r.Limit})
}

// OverrideCapacity returns the maximum that a subject with the override o can spend at once.
func (r Rule) OverrideCapacity(o Override) int64 {
	isBucket := r.Algorithm == "" || r.Algorithm == TokenBucket || r.Algorithm == GCRA
	switch {
	case o.Limit == 0 || !isBucket:
		return o.Limit
	case o.Burst > 0:
		return o.Burst
	case r.Burst == 0 && r.Algorithm != GCRA:
		return o.Limit
	case r.Limit == 0 || r.Limit == o.Limit:
		return max(r.Burst, 1)
	}
	scaled := math.Round(float64(max(r.Burst, 1)) * float64(o.Limit) / float64(r.Limit))
	return int64(min(max(scaled, 1), MaxLimit))
}
