package guard

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

// Admission is the context of an admitted request's handler, and holds what the handler reports.
type Admission struct {
	context.Context
	// HoldsSlot is that of the request's [limiter.Decision].
	HoldsSlot bool

	cost  atomic.Pointer[int64]
	units atomic.Pointer[limiter.Units]
}

// Units returns the amounts that [SetUnits] has recorded.
func (a *Admission) Units() limiter.Units {
	if recorded := a.units.Load(); recorded != nil {
		return *recorded
	}
	return nil
}

type admissionKey struct{}

// Value implements [context.Context], and makes a visible to [FromContext].
func (a *Admission) Value(key any) any {
	if key == (admissionKey{}) {
		return a
	}
	return a.Context.Value(key)
}

// FromContext returns the innermost admission of a handler's context, or nil.
func FromContext(ctx context.Context) *Admission {
	admission, _ := ctx.Value(admissionKey{}).(*Admission)
	return admission
}

// SetCost records the actual cost of the request of ctx, for every enclosing middleware or interceptor.
// The charge is corrected when the handler returns.
func SetCost(ctx context.Context, cost int64) {
	cost = min(max(cost, 0), rule.MaxLimit)
	for admission := FromContext(ctx); admission != nil; admission = FromContext(admission.Context) {
		admission.cost.Store(&cost)
	}
}

// SetUnits records actual amounts of the request of ctx, as [SetCost] does its cost. It replaces the amounts that an
// earlier call gave for the same units. If they are invalid, or more than 16 in all, it returns a
// [*limiter.RequestError] and records none of them.
func SetUnits(ctx context.Context, units limiter.Units) error {
	for admission := FromContext(ctx); admission != nil; admission = FromContext(admission.Context) {
		if err := admission.mergeUnits(units); err != nil {
			return err
		}
	}
	return nil
}

func (a *Admission) mergeUnits(updates limiter.Units) error {
	for {
		previous := a.units.Load()
		merged := cmp.Or(previous, new(limiter.Units)).Merge(updates)
		if err := merged.Validate(); err != nil {
			return err
		}
		if a.units.CompareAndSwap(previous, &merged) {
			return nil
		}
	}
}
