package storesync

import (
	"context"
	"slices"
	"time"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/counters"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

// maxQueueTimeouts is how many timeouts a check may spend behind others while the store keeps answering. With the
// default timeout that is one second, in which a shard works off a full queue.
const maxQueueTimeouts = 10

// Call is the Spend operations of one check, in one or more rounds: Add, Send, then Wait. It is reusable after Reset,
// and not safe for concurrent use.
type Call struct {
	client *Client
	ops    []*Op
	// ops[:sentCount] have been sent, and ops[:finishedCount] waited for.
	sentCount, finishedCount int
	hasWaited                bool
	// deadline is when the check stops waiting. While the queue is moving it is extended, up to maxDeadline.
	timeout, deadline, maxDeadline algorithm.Micros

	// spareOps and timer outlast Reset, so that a check whose operations are answered allocates nothing.
	spareOps []*Op
	timer    *time.Timer
}

// NewCall returns an empty call.
func (c *Client) NewCall() Call { return Call{client: c} }

// Reset forgets the operations.
func (call *Call) Reset() {
	call.releaseOps()
	*call = Call{client: call.client, ops: call.ops, spareOps: call.spareOps, timer: call.timer}
}

// releaseOps empties ops, and keeps those that can be reused.
func (call *Call) releaseOps() {
	for _, op := range call.ops {
		if op.IsAnswered() {
			call.spareOps = append(call.spareOps, op)
		}
	}
	clear(call.ops)
	call.ops = call.ops[:0]
	call.sentCount, call.finishedCount = 0, 0
}

// acquireOp returns a pending copy of operation.
func (call *Call) acquireOp(operation storeproto.Operation) *Op {
	last := len(call.spareOps) - 1
	if last < 0 {
		return newOp(operation)
	}
	op := call.spareOps[last]
	call.spareOps = call.spareOps[:last]
	op.reuse(operation)
	return op
}

func (call *Call) startTimer(timeout algorithm.Micros) *time.Timer {
	if call.timer == nil {
		call.timer = time.NewTimer(timeout.Duration())
	} else {
		call.timer.Reset(timeout.Duration())
	}
	return call.timer
}

// GetDefaultTimeout returns how long a check waits for hashTag's shard if no timeout is configured.
func (c *Client) GetDefaultTimeout(hashTag uint16) algorithm.Micros {
	return c.getShard(hashTag).latency.getDefaultTimeout()
}

// SetDeadline starts the timeout at the monotonic time now. isStrict selects Config.StrictTimeout, and defaultTimeout
// applies if the selected one is 0. The deadline is never later than ctx's.
func (call *Call) SetDeadline(ctx context.Context, isStrict bool, defaultTimeout, now algorithm.Micros) {
	call.timeout = algorithm.MicrosOf(call.client.config.StoreTimeout)
	if isStrict {
		call.timeout = algorithm.MicrosOf(call.client.config.StrictTimeout)
	}
	isExtensible := isStrict || call.timeout == 0
	if call.timeout == 0 {
		call.timeout = defaultTimeout
	}
	call.maxDeadline = now + call.timeout
	if isExtensible {
		call.maxDeadline = now + maxQueueTimeouts*call.timeout
	}
	if callerDeadline, isSet := ctx.Deadline(); isSet {
		call.maxDeadline = min(call.maxDeadline, now+algorithm.MicrosOf(time.Until(callerDeadline)))
	}
	call.deadline = min(now+call.timeout, call.maxDeadline)
}

// Add puts an operand in this round, and returns its operation and its index there. It returns nil if the reply is not
// expected before the deadline.
func (call *Call) Add(ref counters.Ref, operand storeproto.Operand, eventID uint64, now algorithm.Micros) (op *Op, operandIndex int) {
	shard := call.client.getShard(ref.ID.HashTag)
	if shard.isStalled(now) || now+shard.latency.estimateReplyDelay() > call.deadline {
		return nil, 0
	}
	op = call.client.findOp(call.ops[call.sentCount:], ref.ID.HashTag)
	if op == nil {
		op = call.acquireOp(storeproto.Operation{EventID: eventID, HashTag: ref.ID.HashTag})
		call.ops = append(call.ops, op)
	}
	op.addOperand(ref, operand)
	return op, len(op.Operands) - 1
}

// Send sends this round, and reports whether it has any operation.
func (call *Call) Send() bool {
	ops := call.ops[call.sentCount:]
	call.sentCount = len(call.ops)
	if len(ops) > 0 && !call.hasWaited {
		call.hasWaited = true
		call.client.waitCount.Add(1)
	}
	call.client.send(ops)
	return len(ops) > 0
}

// Wait returns when the operations that were sent are answered or too late. It reports whether the store refused one.
func (call *Call) Wait(ctx context.Context) (isRefused bool) {
	ops := call.ops[call.finishedCount:call.sentCount]
	call.finishedCount = call.sentCount
	for slices.ContainsFunc(ops, (*Op).isPending) && ctx.Err() == nil {
		timeout := call.computeNextWait(ops)
		if timeout <= 0 || waitForOps(ctx, ops, call.startTimer(timeout)) {
			break
		}
	}
	abandonOps(ops)
	for _, op := range ops {
		isRefused = isRefused || op.IsAnswered() && !op.Granted
	}
	return isRefused
}

// computeNextWait returns how much longer to wait for ops, or 0 or less to stop. A check that is delayed by a queue,
// and not by the store, gets a later deadline: otherwise a large flood would be degraded.
func (call *Call) computeNextWait(ops []*Op) algorithm.Micros {
	now := call.client.config.Clock.Read().Mono
	extension := call.timeout / 2
	maxWait, isQueueMoving := call.maxDeadline-now, true
	for _, op := range ops {
		if op.isPending() {
			shard := call.client.getShard(op.HashTag)
			maxWait = min(maxWait, shard.getTimeUntilStall(now))
			isQueueMoving = isQueueMoving && now-shard.latency.answeredSentAt.Load() <= extension
		}
	}
	if now >= call.deadline && isQueueMoving {
		call.deadline = now + extension
	}
	return min(call.deadline-now, maxWait)
}

// RollBack refunds what the store granted, for a check that was refused after all, and forgets the operations.
func (call *Call) RollBack() {
	for _, op := range call.ops {
		if op.IsAnswered() {
			call.client.rollBackCharge(op)
		}
	}
	call.releaseOps()
}
