package limiter

import (
	"github.com/weir-limiter/weir/limiter/internal/counters"
	"github.com/weir-limiter/weir/limiter/internal/ruleset"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

// rebalanceSubcounters moves the usage of m's counter to the subcounters that an edit has given it, unless this worker
// or another has. The check doesn't wait for that. Repeating it would change no total.
func (e *evaluation) rebalanceSubcounters(m *ruleMatch) {
	rebalance := m.Rule.Rebalance
	if !rebalance.TryStart(m.counterID, e.time.Mono) {
		return
	}
	compiler, variant := &e.limiter.compiler, m.variant
	// These are the smallest limits that the sources have had. As stale ones, they yield to the stored limits.
	sourceSpecs, err := compiler.SplitLimit(m.Rule, variant.Limit, variant.Capacity, rebalance.MaxCount)
	if err != nil {
		e.limiter.config.Logger.Warn("a counter's usage was not moved to its new subcounters", "rule", m.Rule.Config.ID, "error", err)
		return
	}
	claim := storeproto.Operation{
		Type: storeproto.Adjust, TicketID: m.counterID.Key ^ rebalance.EditID, DedupTTL: rebalance.ExpiresAt - e.time.Mono,
	}
	e.limiter.store.MoveUsage(claim, e.listSubcounters(m, sourceSpecs), e.listSubcounters(m, variant.Subcounters))
}

// listSubcounters returns a reference to a subcounter of m's counter for each of specs.
func (e *evaluation) listSubcounters(m *ruleMatch, specs []*ruleset.Spec) []counters.Ref {
	refs := make([]counters.Ref, len(specs))
	for i, spec := range specs {
		spec = e.limiter.compiler.Specs.SelectAnchor(spec, int(m.anchorDay))
		refs[i] = counters.Ref{ID: ruleset.ComputeSubcounterID(m.counterID, i), Spec: spec, IsStale: true}
		spec.LimitAt(&refs[i].Limit, e.time.Now)
	}
	return refs
}
