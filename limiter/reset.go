package limiter

import (
	"context"
	"fmt"

	"github.com/weir-limiter/weir/limiter/internal/clock"
	"github.com/weir-limiter/weir/limiter/internal/counters"
	"github.com/weir-limiter/weir/limiter/internal/hashtable"
	"github.com/weir-limiter/weir/limiter/internal/ruleset"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
	"github.com/weir-limiter/weir/limiter/internal/storesync"
)

// Reset gives a request's subject a full balance under one rule. It needs the attributes that the rule
// counts by. In a fleet, call it on every worker, so that each drops its unreported usage.
func (l *Limiter) Reset(ctx context.Context, ruleID string, request Request) error {
	e := l.acquireEvaluation()
	defer l.evaluations.Put(e)
	r := e.rules.ByID[ruleID]
	if r == nil {
		return fmt.Errorf("%w: %s", ErrUnknownRule, ruleID)
	}
	state, err := e.addRequest(&request)
	if err != nil {
		return err
	}
	state.subject.AcceptFingerprints()
	id, missing := r.ComputeCounterID(&state.subject)
	if missing != nil {
		return &RequestError{Field: missing.Name(), Problem: fmt.Sprintf("is needed, because rule %s counts by it", ruleID)}
	}
	variant := e.selector.SelectVariant(r, &state.subject, e.time.Now)
	if separateID := variant.ComputeCounterID(id); separateID != id {
		if err := l.resetCounter(ctx, r, separateID, e.time); err != nil {
			return err
		}
	}
	return l.resetCounter(ctx, r, id, e.time)
}

func (l *Limiter) resetCounter(ctx context.Context, r *ruleset.Rule, id hashtable.ID, t clock.Instant) error {
	// A blocked subject has a counter but no limit. Any limit will do for a reset.
	spec, err := l.compiler.InternLimit(r, 1, 1)
	if err != nil {
		return err
	}
	resets := make([]storesync.Adjustment, r.CountUsedSubcounters(t.Mono))
	for i := range resets {
		ref := counters.Ref{ID: ruleset.ComputeSubcounterID(id, i), Spec: spec, IsStale: true}
		spec.LimitAt(&ref.Limit, t.Now)
		l.counters.Remove(ref.ID)
		resets[i].Ref = ref
	}
	if !spec.IsShared {
		return nil
	}
	_, isAnswered := l.store.Adjust(ctx, storeproto.Operation{Type: storeproto.Reset}, resets)
	if r.IsRegional {
		l.counters.MarkBusy(r, id, t) // the control plane then replaces the usage that it knew of
	}
	if !isAnswered {
		return ErrStoreUnavailable
	}
	return nil
}
