package limiter

import (
	"context"
	"strings"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/counters"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

// Charge spends the cost of requests whether or not it fits, for work that has already been done. It skips peeks and
// concurrency rules, and observers see corrections, not decisions. A fixed window is charged until it is exhausted,
// and the next one starts full. Other algorithms incur a debt of at most one capacity, which bounds the wait of a
// caller that retries. A charge that the store has not confirmed when ctx ends is still made. The only error is a
// [*RequestError].
func (l *Limiter) Charge(ctx context.Context, requests []Request) error {
	e := l.acquireEvaluation()
	defer l.evaluations.Put(e)
	if err := e.matchRequests(requests); err != nil {
		return err
	}
	e.prepareMatches()
	operation := storeproto.Operation{Type: storeproto.Adjust, EventID: e.getEventID(), ChargedAt: e.time.Now}
	var shared []adjustment
	for _, m := range e.primaries {
		if m.Spec == nil || m.Spec.Kind == algorithm.Concurrency {
			continue
		}
		switch charge := e.prepareCharge(m); {
		case charge.operand.Cost <= 0:
		case m.Spec.IsShared && !l.store.IsDown(m.ID.HashTag):
			shared = append(shared, charge)
		default:
			l.adjustLocally(&charge, &operation)
		}
	}
	if len(shared) > 0 {
		l.store.AdjustWithoutCancel(ctx, operation, l.convertAdjustments(shared, operation.ChargedAt))
	}
	return nil
}

func (e *evaluation) prepareCharge(m *ruleMatch) adjustment {
	charge := adjustment{ref: m.GetRef(), rule: m.Rule.Config, tenant: strings.Clone(e.requests[m.requestIndex].subject.Tenant)}
	charge.attributes = m.Rule.DescribeUsageAttributes(&e.requests[m.requestIndex].subject)
	var available float64
	e.limiter.counters.Update(charge.ref, e.time, func(k *counters.Counter) { available = k.Balance() })
	if m.Spec.Kind == algorithm.FixedWindow {
		charge.ref.Limit.MaxDebt = 0 // concurrent charges have all read the same balance
	} else {
		available += m.Limit.Capacity
	}
	charge.operand.Cost = min(m.Spend, available)
	return charge
}
