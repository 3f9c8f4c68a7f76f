package limiter

import (
	"context"
	"strings"

	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

// Refund gives a request's cost back to every rule that applies to it, up to their capacity.
func (l *Limiter) Refund(ctx context.Context, request Request) error {
	e := l.acquireEvaluation()
	defer l.evaluations.Put(e)
	if err := e.matchRequest(&request); err != nil {
		return err
	}
	e.prepareMatches()
	operation := storeproto.Operation{Type: storeproto.Adjust, ChargedAt: e.time.Now}
	var shared []adjustment
	for _, m := range e.primaries {
		if m.Spec == nil || m.price != nil && m.Spend == 0 {
			continue
		}
		refund := adjustment{ref: m.GetRef(), rule: m.Rule.Config, tenant: strings.Clone(e.requests[0].subject.Tenant)}
		refund.attributes = m.Rule.DescribeUsageAttributes(&e.requests[0].subject)
		refund.operand.Cost = -min(m.Required, m.Limit.Capacity)
		if m.Spec.IsShared {
			shared = append(shared, refund)
		} else {
			l.adjustLocally(&refund, &operation)
		}
	}
	if len(shared) == 0 {
		return nil
	}
	_, err := l.adjustInStore(ctx, operation, shared)
	return err
}
