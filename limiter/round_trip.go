package limiter

import (
	"context"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
	"github.com/weir-limiter/weir/rule"
)

// The part of a check that waits for the store. No lock is held during a wait, so the check is evaluated again afterwards.

// addAwaitedCosts counts the matches that are about to wait against their counters' budgets.
func (e *evaluation) addAwaitedCosts() {
	for _, m := range e.primaries {
		if m.roundTrip == tripNeeded && m.Spend > 0 {
			m.isAwaited = m.AddAwaited(&m.Claim, e.time)
		}
	}
}

// resumeAfterRoundTrip undoes addAwaitedCosts, and reports whether the store has decided the match.
func (m *ruleMatch) resumeAfterRoundTrip() (isDecided bool) {
	if m.isAwaited {
		m.RemoveAwaited(&m.Claim)
		m.isAwaited = false
	}
	if m.roundTrip == tripNeeded {
		m.roundTrip = tripNone // it was never sent
	}
	if m.roundTrip != tripGranted && m.roundTrip != tripRefused {
		return false
	}
	m.source = sourceStore
	if m.result.Insufficient && !m.isForced {
		m.refuse(m.result.RetryAfter)
	}
	return true
}

// setDeadline starts the timeout of the matches with tripNeeded. The strict one applies if the verdict must be exact,
// a cost exceeds the initial budget, or no answer means a refusal.
func (e *evaluation) setDeadline(ctx context.Context) {
	isStrict, defaultTimeout := false, algorithm.Micros(0)
	for _, m := range e.primaries {
		if m.roundTrip != tripNeeded {
			continue
		}
		defaultTimeout = max(defaultTimeout, e.limiter.store.GetDefaultTimeout(m.ID.HashTag))
		needsAnswer := e.forceStoreRead || m.Rule.Config.OnFailure == rule.FailClosed || m.ComputeInitialBudget() < m.Required
		isStrict = isStrict || needsAnswer && !m.Rule.IsShadow
	}
	e.call.SetDeadline(ctx, isStrict, defaultTimeout, e.time.Mono)
}

// sendFirstRound sends the matches with tripNeeded. On a partitioned store they can't be decided atomically, so global
// counters wait for a second round, and a request that a narrower rule refuses takes nothing from them.
func (e *evaluation) sendFirstRound() {
	if !e.limiter.config.Store.IsPartitioned() || !e.sendRound(false) {
		e.sendRound(true)
	}
}

// sendRound reports whether it sent anything.
func (e *evaluation) sendRound(includesGlobal bool) bool {
	for _, m := range e.primaries {
		if m.roundTrip != tripNeeded || !includesGlobal && len(m.Rule.Per) == 0 {
			continue
		}
		operand := storeproto.Operand{Cost: m.Spend, Reserve: m.Required - m.Spend + m.Overload.Reserve}
		switch {
		case m.isForced:
			operand.Mode = storeproto.Forced
		case m.Rule.IsShadow:
			operand.Mode = storeproto.Advisory
		}
		m.roundTrip = tripUnanswered
		m.op, m.operandIndex = e.call.Add(m.GetRef(), operand, e.getEventID(), e.time.Mono)
	}
	return e.call.Send()
}

// waitForRound reads the answers that arrive in time, and reports whether the store refused the check.
func (e *evaluation) waitForRound(ctx context.Context) (isRefused bool) {
	isRefused = e.call.Wait(ctx)
	for _, m := range e.primaries {
		op := m.op
		m.op = nil
		if op == nil || !op.IsAnswered() {
			continue
		}
		m.result = op.Operands[m.operandIndex].Result
		m.chargedAt = op.AnsweredAt
		m.roundTrip = tripRefused
		if op.Granted {
			m.roundTrip = tripGranted
		}
		if m.Limit.Kind == algorithm.Concurrency {
			m.result.RetryAfter = m.EstimateSlotWait(m.result.RetryAfter, m.result.MeanHoldTime)
		}
	}
	return isRefused
}

// finishWithStore waits for the store, and makes the verdict final.
func (e *evaluation) finishWithStore(ctx context.Context) {
	for {
		e.evaluateWithAnswers(ctx)
		if !e.isRefused {
			break
		}
		e.call.RollBack()
		if !e.moveToNextSubcounters() || e.decideLocally() {
			break
		}
		e.sendFirstRound()
	}
	e.call.Reset()
}

func (e *evaluation) evaluateWithAnswers(ctx context.Context) {
	isRefused := e.waitForRound(ctx)
	if (!isRefused || e.forceStoreRead) && e.sendRound(true) {
		e.waitForRound(ctx)
	}
	e.hasWaited = true
	// A match may have lost its budget during the wait. The loop ends because no match is sent twice.
	for {
		e.time = e.limiter.clock.Read()
		if e.evaluate() {
			return
		}
		e.setDeadline(ctx)
		e.sendRound(true)
		e.waitForRound(ctx)
	}
}
