package storesync

import (
	"math"
	"sync"

	"github.com/weir-limiter/weir/limiter/internal/counters"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

// MoveUsage resets sources, and divides the usage that they had between targets. It does so in the background,
// and only if the store grants claim, an operation with a TicketID that only one worker wins.
func (c *Client) MoveUsage(claim storeproto.Operation, sources, targets []counters.Ref) {
	var mu sync.Mutex
	usage, pendingCount := 0.0, len(sources)
	onReset := func(result *storeproto.Result) {
		mu.Lock()
		usage -= result.Applied
		pendingCount--
		total, isLast := usage, pendingCount == 0
		mu.Unlock()
		if isLast {
			c.chargeEvenly(targets, total)
		}
	}
	c.applyInBackground(claim, sources[0], 0, func(*storeproto.Result) {
		for _, source := range sources {
			c.applyInBackground(storeproto.Operation{Type: storeproto.Reset}, source, 0, onReset)
		}
	})
}

// chargeEvenly divides amount as a limit is divided between subcounters: in whole units, the last targets first. So
// only one is left with a fraction of a request, and none exceeds its capacity unless a larger limit admitted amount.
func (c *Client) chargeEvenly(targets []counters.Ref, amount float64) {
	whole, fraction := math.Modf(amount)
	charge := storeproto.Operation{Type: storeproto.Adjust, ChargedAt: c.config.Clock.Read().Now}
	for i, target := range targets {
		part := math.Floor((whole + float64(i)) / float64(len(targets)))
		if getsNextUnit := int64(whole+float64(i)+1)%int64(len(targets)) == 0; getsNextUnit {
			part += fraction
		}
		if capacity := target.Limit.Capacity; part > capacity {
			// Under a limit that it fits, it creates no debt, and the store retains it for the larger limit.
			target.Limit = target.Limit.Scale(part/capacity, part)
		}
		if part > 0 {
			c.applyInBackground(charge, target, part, nil)
		}
	}
}

// applyInBackground sends operation with one operand, ahead of the checks that wait. onApplied may be nil.
func (c *Client) applyInBackground(operation storeproto.Operation, ref counters.Ref, cost float64, onApplied func(*storeproto.Result)) {
	operation.HashTag = ref.ID.HashTag
	op := newBackgroundOp(operation)
	op.addOperand(ref, storeproto.Operand{Cost: cost})
	op.onApplied = append(op.onApplied, onApplied)
	c.getShard(op.HashTag).enqueueFirst(op)
}
