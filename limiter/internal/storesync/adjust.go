package storesync

import (
	"context"
	"slices"
	"time"

	"github.com/weir-limiter/weir/limiter/internal/counters"
	"github.com/weir-limiter/weir/limiter/internal/hashtable"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

// Adjustment is one counter's part in an Adjust or Reset operation.
type Adjustment struct {
	Ref     counters.Ref
	Operand storeproto.Operand
	// OnApplied, if not nil, is called on a shard client's goroutine, even after the caller has stopped waiting.
	OnApplied func(*storeproto.Result)
}

// Adjust applies adjustments in operations like template, and waits for the answers. isApplied says that the store
// granted any. If the answers don't come and template has a TicketID, which makes it idempotent, the operations are
// sent again in the background.
func (c *Client) Adjust(ctx context.Context, template storeproto.Operation, adjustments []Adjustment) (isApplied, isAnswered bool) {
	ops := c.buildOps(template, adjustments)
	if len(ops) == 0 {
		ops = append(ops, newOp(template))
	}
	var retries []*Op
	if template.TicketID != 0 {
		if len(adjustments) == 0 || !c.config.Store.IsPartitioned() {
			// The record of the ticket must have the same key whichever of its rules still exist.
			ops[0].HashTag = uint16(template.TicketID % hashtable.HashTagCount)
		}
		// A shard client writes to an operation's operands, so the copies are made before it is sent.
		for _, op := range ops {
			retry := &Op{Operation: op.Operation, refs: op.refs, onApplied: op.onApplied}
			retry.Operands = slices.Clone(op.Operands)
			retries = append(retries, retry)
		}
	}
	c.send(ops)
	waitForOps(ctx, ops, c.startAdjustTimer())
	if abandonOps(ops) {
		return slices.ContainsFunc(ops, func(op *Op) bool { return op.Granted }), true
	}
	if len(adjustments) > 0 {
		c.send(retries)
	}
	return false, false
}

// AdjustWithoutCancel waits like Adjust, but leaves the operations queued when it stops waiting.
func (c *Client) AdjustWithoutCancel(ctx context.Context, template storeproto.Operation, adjustments []Adjustment) {
	ops := c.buildOps(template, adjustments)
	c.send(ops)
	waitForOps(ctx, ops, c.startAdjustTimer())
}

func (c *Client) buildOps(template storeproto.Operation, adjustments []Adjustment) (ops []*Op) {
	for _, adjustment := range adjustments {
		template.HashTag = adjustment.Ref.ID.HashTag
		op := c.findOp(ops, template.HashTag)
		if op == nil {
			op = newOp(template)
			ops = append(ops, op)
		}
		op.addOperand(adjustment.Ref, adjustment.Operand)
		op.onApplied = append(op.onApplied, adjustment.OnApplied)
	}
	return ops
}

func (c *Client) startAdjustTimer() *time.Timer {
	return time.NewTimer(computeExchangeTimeout(c.getMaxRoundTrip(), c.getExplicitTimeout()).Duration())
}
