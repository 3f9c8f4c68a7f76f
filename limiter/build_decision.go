package limiter

import (
	"math"
	"math/rand/v2"
	"sort"
	"time"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/ticket"
)

// The last stage of a check: turn the matches of one request into a Decision. It takes no lock.

// buildDecision writes the decision of one request to d, and notifies the observer.
func (e *evaluation) buildDecision(requestIndex int, d *Decision) {
	request, matches := &e.requests[requestIndex], e.matches
	if len(e.requests) > 1 {
		matches = matches[e.findFirstMatch(requestIndex):e.findFirstMatch(requestIndex+1)]
	}
	*d = Decision{}
	d.Allowed = !e.isRefused
	d.Queued = e.wasQueued
	priority := request.priority
	if priority == "" {
		priority = request.subject.Priority
	}
	d.Priority = priority
	if e.rules.HasBans && !request.isPeek {
		e.startBans(request, matches)
	}
	if e.isRefused {
		e.describeRefusal(request, matches, d)
	} else {
		e.describeClosestRule(request, matches, d)
	}
	if request.isPeek {
		return
	}
	if d.Allowed && (request.needsTicket || d.HoldsSlot || d.NeedsStatus) && e.rules.IsLoaded {
		d.Ticket = e.issueTicket(request, matches)
	}
	if d.Degraded {
		e.recordDegradedDecision()
	}
	if e.limiter.config.Observer != nil {
		e.notifyObserver(request, matches, d)
	}
}

// findFirstMatch returns the index in e.matches at which those of a request start.
func (e *evaluation) findFirstMatch(requestIndex int) int {
	return sort.Search(len(e.matches), func(i int) bool { return e.matches[i].requestIndex >= requestIndex })
}

func (e *evaluation) notifyObserver(request *requestState, matches []ruleMatch, d *Decision) {
	e.outcomes = e.outcomes[:0]
	for i := range matches {
		e.setOutcome(extendSlice(&e.outcomes), &matches[i])
	}
	e.decision = *d // d itself would escape to the heap
	event := &e.event
	event.Subject = &request.subject
	event.RequestID = request.requestID
	event.Cost = request.cost
	event.Rules = e.outcomes
	e.limiter.config.Observer.Decided(event)
}

func (e *evaluation) describeRefusal(request *requestState, matches []ruleMatch, d *Decision) {
	m := findLongestRefusal(matches)
	d.Blameless = m == nil
	if d.Blameless && request.describesLimit {
		e.describeClosestRule(request, matches, d)
		return
	}
	if d.Blameless {
		m = findLongestRefusal(e.matches)
	}
	m.describeLimit(d)
	d.Reason = m.refusal
	d.Response = m.Rule.Config.Response
	if d.Response == nil {
		d.Response = e.limiter.config.DefaultResponse
	}
	d.Degraded = m.isDegraded
	if m.refusal != NeverFits {
		d.RetryAfter = max(m.result.RetryAfter, 1).Duration()
		d.Reset = d.RetryAfter
	} else if request.describesLimit {
		d.Reset = e.getTimeLeftInFixedWindow(m)
	}
}

// findLongestRefusal also considers the refusals that replicas predicted but that needed no confirmation.
func findLongestRefusal(matches []ruleMatch) (longest *ruleMatch) {
	for i := range matches {
		m := matches[i].primary
		switch {
		case m.refusal == "" || m.Rule.IsShadow:
		case m.refusal == NeverFits:
			return m
		case longest == nil || m.result.RetryAfter > longest.result.RetryAfter:
			longest = m
		}
	}
	return longest
}

// describeClosestRule describes the enforced rule that would admit the fewest further requests.
func (e *evaluation) describeClosestRule(request *requestState, matches []ruleMatch, d *Decision) {
	var closest *ruleMatch
	var fewestRequests float64
	d.Degraded = !e.rules.IsLoaded
	for i := range matches {
		m := matches[i].primary
		if m.Limit.Kind == algorithm.Concurrency && matches[i].ownSpend > 0 && m.refusal == "" && d.Allowed {
			d.HoldsSlot = true
		}
		if m.Rule.Config.Count != nil && matches[i].ownSpend > 0 && m.refusal == "" && d.Allowed {
			d.NeedsStatus = true
		}
		if m.Rule.IsShadow {
			continue
		}
		d.Degraded = d.Degraded || m.isDegraded
		if requestCount := m.countFittingRequests(); closest == nil || requestCount < fewestRequests {
			closest, fewestRequests = m, requestCount
		}
	}
	if closest == nil {
		return
	}
	closest.describeLimit(d)
	d.Reset = e.getTimeUntilFull(closest).Duration()
	if request.describesLimit && d.Reset == 0 {
		d.Reset = e.getTimeLeftInFixedWindow(closest)
	}
}

func (m *ruleMatch) describeLimit(d *Decision) {
	config := m.Rule.Config
	d.Rule, d.Scope, d.Unit = config.ID, config.Scope, config.Unit
	d.Limit = m.getLimit()
	d.Remaining = m.getRemaining()
	d.CountsSlots = m.Rule.Spec.Kind == algorithm.Concurrency
	d.Window = m.Limit.Window.Duration()
	if m.Spec == nil {
		d.Window = m.Rule.WindowLength
	}
}

// getRemaining returns what the subject has left. With subcounters it extrapolates from the one that was tried.
func (m *ruleMatch) getRemaining() int64 {
	isRefusedByBalance := m.refusal == NeverFits || m.refusal == OverLimit && !algorithm.Fits(m.Required, m.result.Balance)
	if m.refusal != "" && !isRefusedByBalance {
		return 0
	}
	remaining := algorithm.Floor(m.result.Balance)
	if untriedCount := len(m.variant.Subcounters) - int(m.triedCount); untriedCount > 1 {
		return min(remaining*int64(untriedCount), m.variant.Limit)
	}
	return remaining
}

func (m *ruleMatch) countFittingRequests() float64 {
	if m.isForced || m.Required == 0 {
		return math.MaxFloat64
	}
	return m.result.Balance * float64(len(m.variant.Subcounters)) / m.Required
}

func (e *evaluation) getTimeUntilFull(m *ruleMatch) algorithm.Micros {
	if m.Spec == nil || m.source == sourceStore || m.Limit.Kind.UsesLog() {
		return m.result.TimeUntilFull
	}
	return m.TimeUntilFull(e.time)
}

// getTimeLeftInFixedWindow returns 0 for a rule with another algorithm.
func (e *evaluation) getTimeLeftInFixedWindow(m *ruleMatch) time.Duration {
	switch r := m.Rule; {
	case r.Spec.Kind != algorithm.FixedWindow:
	case m.Spec != nil:
		return m.Limit.TimeLeftInWindow(e.time.Now).Duration()
	case r.WindowLength > 0 && !r.Spec.Window.IsCalendar():
		limit := algorithm.Limit{Window: algorithm.MicrosOf(r.WindowLength)}
		return limit.TimeLeftInWindow(e.time.Now).Duration()
	}
	return 0
}

func (e *evaluation) setOutcome(outcome *Outcome, own *ruleMatch) {
	m := own.primary
	*outcome = Outcome{}
	outcome.Rule = m.Rule.Config
	outcome.Counter = m.counterID.Key
	outcome.Limit = m.getLimit()
	outcome.Remaining = m.getRemaining()
	outcome.Refusal = m.refusal
	outcome.Attempted = clampToInt(own.ownSpend)
	if !e.isRefused && m.refusal == "" {
		outcome.Charged = outcome.Attempted
		if own.price != nil && outcome.Charged != 0 {
			outcome.Attributes = m.Rule.DescribeUsageAttributes(&e.requests[own.requestIndex].subject)
		}
	}
}

// clampToInt converts an amount. A cost times a multiplier can exceed an int64.
func clampToInt(amount float64) int64 {
	const maxExact = 1 << 53
	return int64(min(max(amount, -maxExact), maxExact))
}

func (e *evaluation) issueTicket(request *requestState, matches []ruleMatch) string {
	t := ticket.Ticket{
		ID: rand.Uint64(), Worker: e.limiter.workerID.Load(), EventID: e.getEventID(), IssuedAt: e.time.Now,
		Cost: request.cost, Units: request.units, Tenant: request.subject.Tenant, Charges: e.ticketCharges[:0],
	}
	for i := range matches {
		m := matches[i].primary
		if matches[i].ownSpend == 0 && matches[i].price == nil || m.refusal != "" || m.source == sourceNone {
			continue
		}
		charge := ticket.Charge{
			RuleID: m.Rule.Config.ID, Generation: m.Rule.Generation, Counter: m.ID,
			Amount: m.Spec.Amount, Capacity: m.Spec.Capacity, Multiplier: matches[i].multiplier, Location: ticket.Unreported,
			Price: matches[i].price, Charged: clampToInt(matches[i].ownSpend),
		}
		if charge.Price != nil {
			charge.Attributes = m.Rule.DescribeUsageAttributes(&request.subject)
		}
		ttl := ticket.DefaultTTL
		if m.Limit.Kind == algorithm.Concurrency {
			ttl = m.Limit.Window
		}
		switch {
		case m.source == sourcePool:
			charge.Location = ticket.InPool
		case m.source == sourceStore:
			charge.Location = ticket.InStore
			t.IssuedAt = min(t.IssuedAt, m.chargedAt)
		case m.source == sourceLocal || m.Limit.Kind.UsesLog():
			charge.Location = ticket.AtWorker
		}
		t.Charges = append(t.Charges, charge)
		if m.source != sourcePool && e.findPool(m) != nil {
			charge.Location = ticket.InPool // a fixed limit with shares holds a slot in both
			t.Charges = append(t.Charges, charge)
		}
		if store := e.limiter.store; store != nil && charge.Location >= ticket.AtWorker {
			store.ExpectSettlementUntil(e.time.Mono + ttl)
		}
		t.TTL = max(t.TTL, ttl)
	}
	if len(t.Charges) == 0 {
		t.TTL = ticket.DefaultTTL
	}
	e.ticketCharges = t.Charges
	if request.ticketDraft != nil {
		request.ticketDraft.Set(&t, &e.rules.TicketSecret)
		return ""
	}
	e.textBuffer = t.AppendSigned(e.textBuffer[:0], &e.rules.TicketSecret)
	return string(e.textBuffer)
}
