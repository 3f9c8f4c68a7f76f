package limiter

import (
	"context"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/counters"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
	"github.com/weir-limiter/weir/limiter/internal/storesync"
	"github.com/weir-limiter/weir/rule"
)

// adjustment is a change to one counter outside a check: by a settlement, a refund or a late charge.
type adjustment struct {
	ref     counters.Ref
	operand storeproto.Operand
	rule    *rule.Rule
	// tenant is kept after the call returns, so it must not point into the caller's buffer.
	tenant string
	// attributes is [Outcome.Attributes].
	attributes string
	// isInPool says that it releases a slot of a pool, and not of the counter.
	isInPool bool
}

// adjustLocally applies a to a counter of this worker. operation has the event and the time of the original charge.
func (l *Limiter) adjustLocally(a *adjustment, operation *storeproto.Operation) {
	if a.operand.Cost != 0 {
		result := l.counters.Adjust(a.ref, a.operand, operation.EventID, operation.ChargedAt)
		l.observeAdjustment(a, operation.ChargedAt, &result)
	}
}

// adjustInStore applies adjustments to shared counters, and reports whether the store applied any.
func (l *Limiter) adjustInStore(ctx context.Context, operation storeproto.Operation, adjustments []adjustment) (isApplied bool, err error) {
	isApplied, isAnswered := l.store.Adjust(ctx, operation, l.convertAdjustments(adjustments, operation.ChargedAt))
	if !isAnswered {
		return false, ErrStoreUnavailable
	}
	return isApplied, nil
}

func (l *Limiter) convertAdjustments(adjustments []adjustment, chargedAt algorithm.Micros) []storesync.Adjustment {
	converted := make([]storesync.Adjustment, len(adjustments))
	for i := range adjustments {
		a := &adjustments[i]
		onApplied := func(result *storeproto.Result) { l.observeAdjustment(a, chargedAt, result) }
		converted[i] = storesync.Adjustment{Ref: a.ref, Operand: a.operand, OnApplied: onApplied}
	}
	return converted
}

// observeAdjustment records the result of a. One subcounter stands for all of a rule's.
func (l *Limiter) observeAdjustment(a *adjustment, chargedAt algorithm.Micros, result *storeproto.Result) {
	if result.Applied == 0 {
		return
	}
	spec := a.ref.Spec
	// In a fleet, waking its own waiter would let a worker keep every slot that it releases.
	if result.Applied < 0 && (!spec.IsShared || l.counters.GetWorkerCount() <= 1) {
		l.queues.Notify(a.ref.ID)
	}
	if a.operand.IsSlotRelease {
		spec.RecordHoldTime(l.clock.Read().Now - chargedAt)
	}
	if l.config.Observer == nil || spec.Kind == algorithm.Concurrency {
		return
	}
	subcounterCount := int64(max(a.rule.Subcounters, 1))
	outcome := Outcome{
		Rule: a.rule, Counter: a.ref.ID.Key, Attributes: a.attributes,
		Limit: spec.Amount * subcounterCount, Remaining: clampToInt(max(result.Balance, 0)) * subcounterCount,
	}
	l.config.Observer.Corrected(Correction{Rule: a.rule.ID, Tenant: a.tenant, Change: clampToInt(result.Applied), Outcome: outcome})
}
