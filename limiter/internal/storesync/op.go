package storesync

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/internal/wakeup"
	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/counters"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

// Op is an operation on its way through a shard client. Its outputs may be read only once IsAnswered reports true.
type Op struct {
	storeproto.Operation
	// AnsweredAt is an output: the store's time.
	AnsweredAt algorithm.Micros

	// refs has an entry for each operand. So has onApplied, unless it is nil.
	refs      []counters.Ref
	onApplied []func(*storeproto.Result)
	// finished is notified after the state leaves opPending, so a reused Op may get a notification from its last use. It is
	// nil for a background operation, which nobody waits for.
	finished wakeup.Signal
	state    atomic.Int32
}

// opState leaves opPending exactly once. The store may still apply an operation that has failed.
type opState int32

const (
	opPending opState = iota
	opAnswered
	opFailed
)

func newOp(operation storeproto.Operation) *Op {
	return &Op{Operation: operation, finished: wakeup.NewSignal()}
}

// reuse makes an answered op a pending copy of operation, and keeps its memory. An op that has failed can't be reused,
// because its shard client may still hold it.
func (op *Op) reuse(operation storeproto.Operation) {
	operation.Operands = op.Operands[:0]
	op.Operation = operation
	op.refs = op.refs[:0]
	op.state.Store(int32(opPending))
}

func newBackgroundOp(operation storeproto.Operation) *Op { return &Op{Operation: operation} }

// IsAnswered reports whether the store answered before the caller stopped waiting.
func (op *Op) IsAnswered() bool { return op.getState() == opAnswered }

func (op *Op) getState() opState { return opState(op.state.Load()) }

func (op *Op) isPending() bool { return op.getState() == opPending }

func (op *Op) isBackground() bool { return op.finished == nil }

func (op *Op) addOperand(ref counters.Ref, operand storeproto.Operand) {
	op.refs = append(op.refs, ref)
	op.Operands = append(op.Operands, operand)
}

// finish reports false if op had finished already.
func (op *Op) finish(state opState) bool {
	isFirst := op.state.CompareAndSwap(int32(opPending), int32(state))
	if isFirst && !op.isBackground() {
		op.finished.Notify()
	}
	return isFirst
}

func (op *Op) notifyApplied() {
	if !op.Granted {
		return
	}
	for i, notify := range op.onApplied {
		if notify != nil {
			notify(&op.Operands[i].Result)
		}
	}
}

// wasCharged reports whether the store charged an operand of an operation that it granted.
func wasCharged(operand *storeproto.Operand) bool {
	return operand.Cost > 0 && (!operand.Insufficient || operand.Mode == storeproto.Forced)
}

// findOp returns the operation in ops that can take an operand with hashTag, or nil.
func (c *Client) findOp(ops []*Op, hashTag uint16) *Op {
	for _, op := range ops {
		if op.HashTag == hashTag || !c.config.Store.IsPartitioned() {
			return op
		}
	}
	return nil
}

func (c *Client) send(ops []*Op) {
	for _, op := range ops {
		c.getShard(op.HashTag).enqueue(op)
	}
}

// waitForOps reports whether every operation finished before timer fired and ctx ended. It stops timer.
func waitForOps(ctx context.Context, ops []*Op, timer *time.Timer) bool {
	defer timer.Stop()
	for _, op := range ops {
		for op.isPending() {
			select {
			case <-op.finished:
			case <-timer.C:
				return false
			case <-ctx.Done():
				return false
			}
		}
	}
	return true
}

// abandonOps stops waiting, and reports whether every operation was answered.
func abandonOps(ops []*Op) (areAllAnswered bool) {
	for _, op := range ops {
		op.finish(opFailed)
	}
	return !slices.ContainsFunc(ops, func(op *Op) bool { return !op.IsAnswered() })
}

// rollBackCharge refunds, in the background, what the store charged for a request that was not admitted on that charge.
func (c *Client) rollBackCharge(op *Op) {
	if !op.Granted {
		return
	}
	refund := newBackgroundOp(storeproto.Operation{Type: storeproto.Adjust, EventID: op.EventID, ChargedAt: op.AnsweredAt, HashTag: op.HashTag})
	for i := range op.Operands {
		if operand := &op.Operands[i]; wasCharged(operand) {
			refund.addOperand(op.refs[i], storeproto.Operand{Cost: -operand.Cost})
		}
	}
	if len(refund.refs) > 0 {
		c.getShard(refund.HashTag).enqueueFirst(refund)
	}
}

// SpendInBackground charges the store's counter whether or not cost fits, without waiting.
func (c *Client) SpendInBackground(ref counters.Ref, cost float64, eventID uint64) {
	op := newBackgroundOp(storeproto.Operation{EventID: eventID, HashTag: ref.ID.HashTag})
	op.addOperand(ref, storeproto.Operand{Cost: cost, Mode: storeproto.Forced})
	c.getShard(op.HashTag).enqueue(op)
}
