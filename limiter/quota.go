package limiter

import (
	"context"
	"math"
	"slices"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/ruleset"
	"github.com/weir-limiter/weir/rule"
)

// Quota is the state of one subject under one rule.
type Quota struct {
	Rule string `json:"rule"`
	// Unit is that of the amounts, if the rule has one.
	Unit  string `json:"unit,omitempty"`
	Limit int64  `json:"limit"`
	// Used exceeds Limit after a downgrade or an underestimated cost.
	Used      int64 `json:"used"`
	Remaining int64 `json:"remaining"`
	// ResetSeconds is the time until a fixed window ends, or until another algorithm's balance is full.
	ResetSeconds int64 `json:"reset_seconds"`
	// Degraded says that the store did not answer, so Used may be too low.
	Degraded bool `json:"degraded,omitempty"`
}

// ComputeUsedPercent returns Used as a percentage of what can be spent at once. A limit of 0 counts as exhausted.
func (q *Quota) ComputeUsedPercent() float64 {
	if q.Limit == 0 {
		return 100
	}
	if q.Remaining == 0 {
		return max(100*float64(q.Used)/float64(q.Limit), 100)
	}
	return 100 * float64(q.Used) / float64(q.Used+q.Remaining)
}

// GetQuotas returns the state of every enforced rule that applies to request, according to the store. It spends
// nothing. The only error is a [*RequestError].
func (l *Limiter) GetQuotas(ctx context.Context, request Request) ([]Quota, error) {
	e := l.acquireEvaluation()
	defer l.evaluations.Put(e)
	request.Peek = true
	if err := e.matchRequest(&request); err != nil {
		return nil, err
	}
	return e.readQuotas(ctx), nil
}

// GetTenantQuotas is [Limiter.GetQuotas] for every enforced rule with one counter per tenant that some request of
// tenant could match, whatever its endpoint. An empty tier is taken from the directory.
func (l *Limiter) GetTenantQuotas(ctx context.Context, tenant, tier string) ([]Quota, error) {
	e := l.acquireEvaluation()
	defer l.evaluations.Put(e)
	state, err := e.addRequest(&Request{Tenant: tenant, Tier: tier, Peek: true})
	if err != nil {
		return nil, err
	}
	subject := &state.subject
	isKnown := func(name string) bool {
		hasName := func(a Attribute) bool { return a.Name == name }
		return name == rule.AttrTenant || name == rule.AttrTier || slices.ContainsFunc(subject.Attributes(), hasName)
	}
	for _, r := range e.rules.Rules {
		if r.Config.Action != rule.Reject || !r.Config.IsPerTenant() || !r.Matcher.MatchesPartially(subject, isKnown) {
			continue
		}
		id, missing := r.ComputeCounterID(subject)
		if missing != nil || e.isTenantExempt(r, subject, isKnown) {
			continue
		}
		variant := e.selector.SelectVariant(r, subject, e.time.Now)
		m := e.addMatch(state, r, variant, variant.ComputeCounterID(id))
		if r.HasUnit() {
			m.setPrice(state, e.selector.SelectPrice(r, subject, nil))
		} else {
			m.setCost(state, 1)
		}
		m.canReplace = len(r.Config.Replaces) > 0 && areAllKnown(r.Config.Match, isKnown) && len(r.Config.Except) == 0
		if r.Spec.HasOverloadControl || r.HasPools {
			e.setPriorityAndTenant(m, state)
		}
	}
	return e.readQuotas(ctx), nil
}

// isTenantExempt reports whether an exception of r covers every request of subject's tenant.
func (e *evaluation) isTenantExempt(r *ruleset.Rule, subject *rule.Subject, isKnown func(string) bool) bool {
	exception, isExempt := e.selector.FindException(r, subject)
	return isExempt && areAllKnown(exception, isKnown)
}

func areAllKnown(match rule.Match, isKnown func(string) bool) bool {
	for name := range match {
		if !isKnown(name) {
			return false
		}
	}
	return true
}

func (e *evaluation) readQuotas(ctx context.Context) []Quota {
	e.forceStoreRead = true
	e.run(ctx)
	quotas := []Quota{}
	for i := range e.matches {
		if m := &e.matches[i]; !m.Rule.IsShadow {
			quotas = append(quotas, e.buildQuota(m))
		}
	}
	return quotas
}

func (e *evaluation) buildQuota(m *ruleMatch) Quota {
	quota := Quota{Rule: m.Rule.Config.ID, Unit: m.Rule.Config.Unit, Limit: m.variant.Limit, Degraded: m.isDegraded}
	switch {
	case m.Spec == nil:
		return quota
	case len(m.variant.Subcounters) > 1:
		quota.Remaining = m.getRemaining()
		quota.Used = max(m.variant.Capacity-quota.Remaining, 0)
	default:
		// m.Limit is this region's share, of which the balance is the remainder.
		const tolerance = 1e-6 // absorbs the rounding error of that scaling
		quota.Used = clampToInt(max(math.Ceil(m.Limit.Capacity-m.result.Balance-tolerance), 0))
		quota.Remaining = algorithm.Floor(m.result.Balance)
	}
	quota.ResetSeconds = roundUpToSeconds(max(e.getTimeLeftInFixedWindow(m), e.getTimeUntilFull(m).Duration()))
	return quota
}
