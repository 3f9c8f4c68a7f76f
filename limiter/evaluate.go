package limiter

import (
	"math/rand/v2"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/counters"
	"github.com/weir-limiter/weir/limiter/internal/overload"
	"github.com/weir-limiter/weir/rule"
)

// The second stage of a check: evaluate every match and charge all or none, as one step under the counters' locks.

// Shed callers are told to retry at a random time within a spread, so that they don't return together. It is one second
// per multiple of the limit, which spreads a second's excess to about the limit's rate, within these bounds.
const minRetrySpreadSeconds, maxRetrySpreadSeconds = 3, 10

// evaluate reports whether the verdict is final. If not, nothing was charged, and some match has tripNeeded.
func (e *evaluation) evaluate() (isFinal bool) {
	e.locks.Lock()
	needsStore := false
	e.isRefused = false
	for _, m := range e.primaries {
		e.evaluateMatch(m)
		if m.Rule.MaxQueueWait > 0 {
			e.yieldToWaiters(m)
		}
		needsStore = needsStore || m.roundTrip == tripNeeded
		e.isRefused = e.isRefused || m.refusesCheck()
	}
	isFinal = !needsStore || e.isRefused && (e.hasWaited || !e.forceStoreRead)
	switch {
	case !isFinal:
		e.addAwaitedCosts()
	case e.isRefused:
		e.recordRefusals()
	default:
		for _, m := range e.primaries {
			e.commitMatch(m)
		}
	}
	e.locks.Unlock()
	return isFinal
}

// refusesCheck reports whether the match is certain to refuse the request.
func (m *ruleMatch) refusesCheck() bool {
	return m.refusal != "" && m.roundTrip != tripNeeded && !m.Rule.IsShadow
}

// evaluateMatch loads a match's counter, and sets its source and its refusal.
func (e *evaluation) evaluateMatch(m *ruleMatch) {
	m.source = sourceNone
	m.refusal = ""
	if m.Spec == nil {
		if !m.isForced {
			m.refusal = NeverFits
		}
		return
	}
	if m.Rule.HasPools && e.evaluateByPool(m) {
		return
	}
	m.Load(e.time)
	if m.roundTrip != tripNone && m.resumeAfterRoundTrip() {
		return
	}
	if m.Rule.Ban != nil && m.roundTrip == tripNone && e.refuseIfBanned(m) {
		return
	}
	m.isDegraded = false
	e.readBalance(m)
	if m.Spec.HasOverloadControl {
		m.Classify(&m.Claim, e.time)
	}
	switch {
	case m.Required == 0:
	case m.Required > m.Spec.Limit.Capacity && !m.isForced:
		m.refusal = NeverFits
	case m.Spec.IsShared:
		e.evaluateSharedMatch(m)
	case m.ReserveEntry(e.time):
		m.source = sourceLocal
		e.checkBalance(m)
	default:
		m.applyFailureMode()
	}
}

// readBalance copies to m.result what buildDecision can't read without the lock.
func (e *evaluation) readBalance(m *ruleMatch) {
	m.result.Balance = m.Balance()
	if m.Limit.Kind.UsesLog() {
		m.result.TimeUntilFull = m.TimeUntilFull(e.time)
	}
}

// checkBalance refuses a match that doesn't fit the worker's own counter or replica.
func (e *evaluation) checkBalance(m *ruleMatch) {
	required := m.Required + m.Overload.Reserve
	if algorithm.Fits(required, m.result.Balance) || m.isForced {
		return
	}
	if m.Spec.HasOverloadControl {
		// This refusal may raise the reserve that the retry has to leave.
		reserve := max(m.Overload.Reserve, overload.MinReserve(&m.Overload, &m.Limit))
		required = min(m.Required+reserve, m.Limit.Capacity)
	}
	m.refuse(m.TimeUntilAvailable(required, e.time))
}

// refuse sets the reason for a refusal by the balance.
func (m *ruleMatch) refuse(retryAfter algorithm.Micros) {
	m.result.RetryAfter = retryAfter
	reserve, priorityReserve := m.Overload.Reserve, m.Overload.PriorityReserve
	switch {
	case reserve > priorityReserve && priorityReserve < m.result.Balance-m.Required+1:
		m.refusal = OverShare
	case m.Limit.Kind == algorithm.Concurrency && reserve == 0:
		m.refusal = NoSlot
	case m.Rule.Sheds:
		m.refusal = Shed
	default:
		m.refusal = OverLimit
	}
}

// applyFailureMode marks the match degraded, and refuses it if its rule fails closed.
func (m *ruleMatch) applyFailureMode() {
	m.isDegraded = true
	if m.Rule.Config.OnFailure == rule.FailClosed && !m.isForced && m.refusal == "" {
		m.refusal = StoreUnavailable
		m.result.RetryAfter = algorithm.Second
	}
}

// commitMatch charges one match of an admitted check.
func (e *evaluation) commitMatch(m *ruleMatch) {
	if m.Spend == 0 || m.source == sourceNone {
		return
	}
	if m.Spec.HasOverloadControl {
		e.recordDemand(m)
	} else if m.Rule.HasPools {
		e.commitToPool(m)
	}
	switch {
	case m.refusal != "": // a shadow rule
		e.recordRefusal(m)
	case m.source == sourceStore || m.source == sourcePool:
	case m.source == sourceShare && m.Limit.Kind.UsesLog():
		e.chargeLogInBackground(m)
	default:
		e.chargeCounter(m)
	}
}

func (e *evaluation) chargeCounter(m *ruleMatch) {
	amount := m.Spend
	if m.isForced && m.Limit.Kind != algorithm.Concurrency {
		// It creates no debt, so nobody is shed later for what couldn't be refused. A negative reserve is an overdraft.
		amount = min(amount, max(m.result.Balance-min(m.Overload.Reserve, 0), 0))
	}
	if m.source != sourceLocal {
		admission := counters.Admission{Amount: amount, ByFailureMode: m.source == sourceFailureMode, IsLate: m.isLate}
		if m.source == sourceBudget {
			admission.Budget = m.localBudget
		}
		amount = m.RecordAdmission(&m.Claim, admission, e.time)
	}
	var eventID uint64
	if m.Limit.Kind.UsesLog() {
		eventID = e.getEventID()
	}
	m.Charge(amount, eventID, e.time)
	e.readBalance(m)
}

// recordRefusals counts a refused check as demand. Nothing is charged.
func (e *evaluation) recordRefusals() {
	// A request that a plain rule refuses would not have reached the backend, so it must not cause shedding.
	isRefusedByPlainRule := false
	for _, m := range e.primaries {
		isRefusedByPlainRule = isRefusedByPlainRule || m.refusal != "" && !m.Rule.IsShadow && !m.Rule.Spec.HasOverloadControl && !m.Rule.HasPools
	}
	for _, m := range e.primaries {
		if m.refusal == "" || m.Spend == 0 || m.source == sourceNone {
			continue
		}
		if m.Spec.HasOverloadControl && !isRefusedByPlainRule {
			e.recordDemand(m)
		} else if m.Rule.HasPools && !isRefusedByPlainRule {
			e.recordPoolRefusal(m)
		}
		e.recordRefusal(m)
	}
}

func (e *evaluation) recordRefusal(m *ruleMatch) {
	if m.Spec.IsShared && m.source != sourceFailureMode && m.source != sourcePool {
		refusal := counters.Refusal{RetryAfter: m.result.RetryAfter, ByStore: m.source == sourceStore, ByShare: m.source == sourceShare}
		m.RecordRefusal(&m.Claim, refusal, e.time)
	}
	if (m.refusal == Shed || m.refusal == OverShare) && m.Rule.MaxQueueWait == 0 {
		spreadSeconds := min(max(m.GetLoadFactor(), minRetrySpreadSeconds), maxRetrySpreadSeconds)
		m.result.RetryAfter += algorithm.Micros(rand.Float64() * spreadSeconds * float64(algorithm.Second))
	}
}

// recordDemand counts a match in its counter's overload controller.
func (e *evaluation) recordDemand(m *ruleMatch) {
	if e.turn == m.counterID {
		return // it was counted when it entered the queue
	}
	if needsName := m.RecordDemand(&m.Claim, m.result.Balance, m.refusal != "", e.time); needsName {
		m.SetTenantName(&m.Claim, e.formatTenantName(m))
	}
}

// formatTenantName returns the value that m shares by, which is valid until e.textBuffer is next used.
func (e *evaluation) formatTenantName(m *ruleMatch) []byte {
	subject, field := &e.requests[m.requestIndex].subject, m.Rule.ShareBy
	if digest, isPresent := subject.Digest(field); isPresent && field.IsCredential() {
		e.textBuffer = digest.AppendFingerprint(e.textBuffer[:0])
	} else {
		e.textBuffer = append(e.textBuffer[:0], subject.Value(field)...)
	}
	return e.textBuffer
}
