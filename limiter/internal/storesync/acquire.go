package storesync

import (
	"math/rand/v2"

	"github.com/weir-limiter/weir/limiter/internal/counters"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

// AcquireInBackground implements [counters.Syncer].
func (c *Client) AcquireInBackground(ref counters.Ref, onAcquired func()) {
	op := newBackgroundOp(storeproto.Operation{Type: storeproto.Spend, EventID: rand.Uint64() | 1, HashTag: ref.ID.HashTag})
	op.addOperand(ref, storeproto.Operand{Cost: 1})
	op.onApplied = append(op.onApplied, func(*storeproto.Result) {
		if op.getState() == opPending { // the grant of an operation that has failed is rolled back
			onAcquired()
		}
	})
	c.getShard(op.HashTag).enqueue(op)
}
