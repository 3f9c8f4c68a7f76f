package limiter

import (
	"slices"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
	"github.com/weir-limiter/weir/rule"
)

// One mechanism serves every consistency mode. A check that fits the replica is admitted from the local budget and
// reported later, or else sent to the store. Strict rules have no budget, and eventual ones never wait.

// evaluateSharedMatch evaluates a match on a replica. It sets either a source or tripNeeded.
func (e *evaluation) evaluateSharedMatch(m *ruleMatch) {
	if m.Rule.Rebalance != nil {
		e.rebalanceSubcounters(m)
	}
	store := e.limiter.store
	isDown := store.IsDown(m.ID.HashTag)
	isUnanswered := m.roundTrip == tripUnanswered
	isSlow := isUnanswered && store.IsSlow(m.ID.HashTag, m.Rule.Config.OnFailure == rule.FailClosed, e.time.Mono)
	isOutage := !isSlow && (isDown || isUnanswered)
	if isOutage && m.Limit.Kind == algorithm.Concurrency {
		m.PrepareSlotsForOutage(&m.Claim, e.time)
		e.readBalance(m)
	}
	m.RecordUse(m.Rule, e.time)
	e.checkBalance(m)
	m.isLate = false
	m.localBudget = 0
	hasBudget := false
	if m.refusal == "" {
		m.localBudget, hasBudget = m.ComputeBudget(&m.Claim, e.time)
	}
	switch {
	case isSlow:
		e.evaluateByShare(m, hasBudget)
	case isOutage:
		e.evaluateByFailureMode(m, hasBudget, isDown)
	case e.hasWaited:
		e.evaluateAfterWait(m, hasBudget)
	case e.needsRoundTrip(m, hasBudget):
		m.roundTrip = tripNeeded
	}
}

// needsRoundTrip reports whether a match must go to a healthy store. If not, it decides the match.
func (e *evaluation) needsRoundTrip(m *ruleMatch, hasBudget bool) bool {
	if m.Spend == 0 && m.multiplier > 0 && !m.IsFresh(e.time) {
		// A peek or a request without an amount uses no budget and causes no report, so nothing else updates the replica.
		hasBudget = false
		if m.Rule.IsEventual {
			m.RequestRefresh(m.Rule, e.time)
		}
	}
	switch {
	case m.Limit.Kind == algorithm.Concurrency:
		m.refusal = "" // any worker may have released a slot, so the replica predicts nothing
		return true
	case e.forceStoreRead:
		return true
	case e.turn == m.counterID && !hasBudget && !m.Rule.IsEventual && (m.refusal == "" || m.refusal == OverLimit):
		// The first waiter competes with those of other workers. Were it refused locally, as a flood is, the worker
		// that was served last would get every unit.
		return true
	case m.refusal != "":
		// The replica of a log knows when its oldest event expires, and so only when one unit is free.
		isWaitUnknown := m.Limit.Kind == algorithm.SlidingLog && !algorithm.Fits(m.Required-1, m.result.Balance)
		if !m.Rule.IsEventual && (isWaitUnknown || !m.HasSustainedRefusals(e.time)) {
			return true
		}
	case hasBudget || m.Rule.IsEventual || m.isForced && !m.Limit.Kind.UsesLog():
		if m.ReserveEntry(e.time) {
			break
		}
		if m.Rule.IsEventual || m.isForced {
			m.applyFailureMode()
			return false
		}
		return true
	case m.ComputeInitialBudget() > 0 && m.IsExhausted(&m.Claim, e.time):
		m.refuse(storeproto.SyncInterval)
	default:
		return true
	}
	m.source = sourceBudget
	return false
}

// evaluateAfterWait evaluates a match that was not sent, after the check has waited for other matches.
func (e *evaluation) evaluateAfterWait(m *ruleMatch, hasBudget bool) {
	isRefusedByStore := slices.ContainsFunc(e.primaries, func(other *ruleMatch) bool { return other.roundTrip == tripRefused })
	matters := m.refusal == "" && !m.isForced && !isRefusedByStore
	switch {
	case matters && !hasBudget && !m.Rule.IsEventual:
		m.roundTrip = tripNeeded // other checks used up its budget during the wait
	case m.refusal != "" || m.ReserveEntry(e.time):
		m.source = sourceBudget
	}
}

// evaluateByShare decides a match whose store is responding, but later than the check can wait.
func (e *evaluation) evaluateByShare(m *ruleMatch, hasBudget bool) {
	m.source = sourceShare
	m.isDegraded = true
	m.isLate = true
	m.RecordShareUse(m.Rule, e.time)
	switch {
	case m.refusal != "":
	case !m.ReserveEntry(e.time):
		m.source = sourceNone
		m.applyFailureMode()
	case !hasBudget && !m.isForced && !m.FitsShare(&m.Claim, e.time):
		m.refuse(storeproto.SyncInterval)
	}
}

// evaluateByFailureMode decides a match in an outage. The replica has already refused what doesn't fit it.
func (e *evaluation) evaluateByFailureMode(m *ruleMatch, hasBudget, isDown bool) {
	m.source = sourceFailureMode
	m.isDegraded = true
	m.isLate = !isDown
	if !hasBudget {
		m.applyFailureMode()
	}
	switch {
	case m.refusal != "":
	case m.isLate && !hasBudget && !m.isForced && m.HasSustainedRefusals(e.time):
		m.refuse(storeproto.SyncInterval) // the store may only have stalled, and it has just been refusing this key
	case !m.ReserveEntry(e.time):
		m.source = sourceNone
		m.applyFailureMode()
	}
}

// chargeLogInBackground adds an admission by share to the store's log, without waiting for the reply.
func (e *evaluation) chargeLogInBackground(m *ruleMatch) {
	m.AddUnconfirmedEvent(m.Spend)
	e.limiter.store.SpendInBackground(m.GetRef(), m.Spend, e.getEventID())
	m.source = sourceStore
	m.chargedAt = e.time.Now
	m.result.Balance -= m.Spend
	m.result.TimeUntilFull = m.Limit.Window
}
