package limiter

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/hashtable"
	"github.com/weir-limiter/weir/limiter/internal/queue"
	"github.com/weir-limiter/weir/limiter/internal/ruleset"
	"github.com/weir-limiter/weir/rule"
)

// A check that only rules with a queue refuse waits in the queue of one of their counters, and is evaluated again on
// each of its turns. Observers see only its last evaluation.

const (
	// maxQueuePoll is how long a waiter sleeps at most. It bounds the delay in noticing a disconnect, a reset or an edit.
	maxQueuePoll = 100 * algorithm.Millisecond
	// slotPoll is how often the first waiter looks for a slot of a counter that several workers share.
	slotPoll = 5 * algorithm.Millisecond
	// maxQueueJitter makes a queue poll the store about as often for units as for slots.
	maxQueueJitter = 2 * slotPoll
	// minQueuePoll keeps a waiter from spinning on a bucket whose next unit is microseconds away.
	minQueuePoll = 200 * algorithm.Micros(1)
)

// DisconnectDetector may be implemented by the context of a check whose Done channel doesn't close when the caller
// disconnects. A queued check polls it.
type DisconnectDetector interface {
	IsDisconnected() bool
}

// QueueStats is the cumulative activity of one rule's queues on this worker.
type QueueStats struct {
	Rule string `json:"rule"`
	// Waiting is the number of requests that wait now.
	Waiting int64 `json:"waiting"`
	// Finished is the number that have left a queue, admitted or not, and WaitSeconds the sum of their waits.
	Finished    int64   `json:"finished"`
	WaitSeconds float64 `json:"wait_seconds"`
}

// QueueStats lists the rules that have a queue.
func (l *Limiter) QueueStats() (all []QueueStats) {
	for _, r := range l.rules.Load().QueueRules {
		stats := l.queueStats.Get(r.Config)
		all = append(all, QueueStats{
			Rule: r.Config.ID, Waiting: stats.WaitingCount.Load(), Finished: stats.FinishedCount.Load(),
			WaitSeconds: algorithm.Micros(stats.WaitMicros.Load()).Duration().Seconds(),
		})
	}
	return all
}

// DrainQueues refuses every waiting check with [QueueFull], and queues no more. Call it when a shutdown begins.
func (l *Limiter) DrainQueues() { l.queues.Close() }

// yieldToWaiters makes a match refuse if admitting it would overtake the requests in its queue.
func (e *evaluation) yieldToWaiters(m *ruleMatch) {
	isExempt := m.Spend == 0 || m.isForced || m.refusal == NeverFits || m.roundTrip >= tripUnanswered || e.turn == m.counterID
	if isExempt || !e.limiter.queues.HasWaiterAhead(m.counterID, e.getQueueRank(m)) {
		return
	}
	if m.roundTrip == tripNeeded {
		m.roundTrip = tripNone
		m.source = sourceBudget
	}
	if m.refusal == "" {
		m.refuse(0)
	}
}

func (e *evaluation) getQueueRank(m *ruleMatch) int {
	if m.Rule.Sheds {
		return m.Overload.Rank
	}
	request := &e.requests[m.requestIndex]
	return cmp.Or(request.priority, request.subject.Priority).Rank()
}

// findQueue returns the match whose queue the check waits in, or nil if it is admitted or refused for good. It prefers
// the queue that the check is in already, and then the longest wait.
func (e *evaluation) findQueue() *ruleMatch {
	if !e.isRefused || len(e.rules.QueueRules) == 0 {
		return nil
	}
	return e.selectQueuedMatch() // a separate function, so that the test above is inlined
}

func (e *evaluation) selectQueuedMatch() (queued *ruleMatch) {
	for _, m := range e.primaries {
		if !m.refusesCheck() {
			continue
		}
		isTemporary := m.refusal == OverLimit || m.refusal == NoSlot || m.refusal == Shed || m.refusal == OverShare
		if m.Rule.MaxQueueWait == 0 || !isTemporary || m.Spend == 0 {
			return nil
		}
		if queued == nil || m.counterID == e.turn || queued.counterID != e.turn && m.result.RetryAfter > queued.result.RetryAfter {
			queued = m
		}
	}
	return queued
}

// waitInQueues evaluates requests again until they are admitted or refused for good. e has just evaluated them.
func (e *evaluation) waitInQueues(ctx context.Context, requests []Request) {
	arrivedAt := e.time.Mono
	deadline := arrivedAt + algorithm.MicrosOf(rule.MaxQueueWait)
	if callerDeadline, isSet := ctx.Deadline(); isSet {
		deadline = min(deadline, e.limiter.clock.Read().Mono+algorithm.MicrosOf(time.Until(callerDeadline)))
	}
	for m := e.findQueue(); m != nil; m = e.findQueue() {
		deadline = min(deadline, arrivedAt+m.Rule.MaxQueueWait)
		if reason := e.waitInQueue(ctx, m, requests, deadline); reason != "" {
			e.refuseByQueue(reason)
			return
		}
	}
}

// waitInQueue waits in m's queue for as long as that counter refuses the check. It returns a reason if it gives up.
func (e *evaluation) waitInQueue(ctx context.Context, m *ruleMatch, requests []Request, deadline algorithm.Micros) Reason {
	l, counterID, enteredAt := e.limiter, m.counterID, e.limiter.clock.Read().Mono
	waiter, result := l.queues.Enter(counterID, e.buildQueueRequest(m), m.Rule.MaxQueueSize, func(costAhead float64) bool {
		wait := e.estimateQueueWait(m, costAhead)
		m.result.RetryAfter = max(m.result.RetryAfter, wait)
		return enteredAt+wait < deadline
	})
	switch result {
	case queue.Full:
		return QueueFull
	case queue.TooLate:
		return QueueTimeout
	}
	stats := l.queueStats.Get(m.Rule.Config)
	stats.WaitingCount.Add(1)
	reason := e.takeTurns(ctx, waiter, counterID, requests, deadline)
	e.wasQueued = true
	waiter.Leave(!e.isRefused, e.getBalance(counterID))
	stats.WaitingCount.Add(-1)
	stats.FinishedCount.Add(1)
	stats.WaitMicros.Add(int64(l.clock.Read().Mono - enteredAt))
	return reason
}

// takeTurns evaluates requests on each of waiter's turns, until counterID no longer holds them back.
func (e *evaluation) takeTurns(ctx context.Context, waiter *queue.Waiter, counterID hashtable.ID, requests []Request, deadline algorithm.Micros) Reason {
	detector, _ := ctx.(DisconnectDetector)
	for {
		hasTurn, isDropped := waiter.TakeTurn()
		t := e.limiter.clock.Read()
		switch {
		case isDropped:
			return QueueFull
		case t.Mono >= deadline || ctx.Err() != nil || detector != nil && detector.IsDisconnected():
			return QueueTimeout
		}
		sleep := maxQueuePoll
		if hasTurn {
			e.reset(t)
			e.turn = counterID
			_ = e.matchRequests(requests) // they were valid at the first evaluation
			e.run(ctx)
			m := e.findQueue()
			if m == nil || m.counterID != counterID {
				return ""
			}
			sleep = min(max(m.result.RetryAfter, minQueuePoll), maxQueuePoll)
			if m.Limit.Kind == algorithm.Concurrency || m.refusal != OverLimit {
				sleep = min(sleep, slotPoll) // its RetryAfter is only an estimate
			} else if m.result.RetryAfter > maxQueuePoll && t.Mono+m.result.RetryAfter >= deadline {
				return QueueTimeout
			}
			if m.source == sourceStore {
				sleep += pickQueueJitter(m)
			}
		}
		select {
		case <-waiter.Wake:
		case <-time.After(min(sleep, deadline-t.Mono).Duration()):
		case <-ctx.Done():
		}
	}
}

// pickQueueJitter returns a random delay, so that each worker's first waiter is equally likely to get the next unit.
// It is short enough that no refill is lost to a full bucket or an ended window.
func pickQueueJitter(m *ruleMatch) algorithm.Micros {
	maxJitter := m.Limit.Window / 10
	switch m.Limit.Kind {
	case algorithm.Concurrency:
		return 0
	case algorithm.Bucket:
		maxJitter = m.Limit.TimeToRefill(m.Limit.Capacity-m.Required) / 2
	}
	return rand.N(min(max(maxJitter, 0), maxQueueJitter) + 1)
}

func (e *evaluation) buildQueueRequest(m *ruleMatch) queue.Request {
	request := queue.Request{Rank: e.getQueueRank(m), Tenant: m.Overload.Tenant, Weight: m.Overload.Weight, Cost: m.Spend}
	if m.Rule.ShareWeights == nil {
		tenant, _ := e.requests[m.requestIndex].subject.Digest(ruleset.TenantField)
		request.Tenant = tenant.Hi
		request.Weight = 1
	}
	return request
}

// estimateQueueWait returns a lower bound on the wait behind costAhead, so that no request that could make it is refused.
func (e *evaluation) estimateQueueWait(m *ruleMatch, costAhead float64) algorithm.Micros {
	limit := &m.Limit
	missing := costAhead + m.Required - m.result.Balance
	if missing <= 0 {
		return 0
	}
	fullTurnovers := algorithm.Micros(max(missing-1, 0) / limit.Amount)
	switch limit.Kind {
	case algorithm.Bucket:
		return limit.TimeToRefill(missing)
	case algorithm.FixedWindow:
		return limit.TimeLeftInWindow(e.time.Now) + fullTurnovers*limit.Window
	case algorithm.Concurrency:
		return fullTurnovers * m.Spec.GetMeanHoldTime() / 2 // the mean is of a few requests, so it may be twice too high
	}
	wait := fullTurnovers * limit.Window
	if m.refusal == OverLimit {
		return max(wait, m.result.RetryAfter)
	}
	return wait
}

func (e *evaluation) getBalance(counterID hashtable.ID) float64 {
	for _, m := range e.primaries {
		if m.counterID == counterID {
			return m.result.Balance
		}
	}
	return 0
}

// refuseByQueue replaces the reason of each match that holds the check back.
func (e *evaluation) refuseByQueue(reason Reason) {
	for _, m := range e.primaries {
		if m.refusesCheck() {
			m.refusal = reason
		}
	}
}
