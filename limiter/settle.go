package limiter

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"net/http"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/counters"
	"github.com/weir-limiter/weir/limiter/internal/ruleset"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
	"github.com/weir-limiter/weir/limiter/internal/ticket"
	"github.com/weir-limiter/weir/rule"
)

// Errors of [Limiter.Settle], [Limiter.Refund] and [Limiter.Reset].
var (
	ErrBadTicket        = errors.New("the ticket was not issued by this fleet, or has been altered")
	ErrExpiredTicket    = errors.New("the ticket has expired, or its worker is gone")
	ErrStoreUnavailable = errors.New("the shared store did not answer: try again")
	ErrUnknownRule      = errors.New("no such rule")
)

// Settlement says how an admitted request ended.
type Settlement struct {
	Ticket string `json:"ticket"`
	// Status is the upstream's HTTP status, or zero. Without a Cost, a retryable one refunds plan rules, up
	// to one limit per counter and window. Any status that a rule's count does not list refunds that rule.
	Status int `json:"status,omitzero"`
	// Cost is the real cost, or nil if the estimate stands.
	Cost *int64 `json:"cost,omitempty"`
	// Units are the real amounts. A unit that is not listed keeps the amount of the check. Like Cost, an amount takes
	// precedence over the refund of a retryable Status.
	Units Units `json:"units,omitempty"`
	// Final promises that the ticket won't be settled in any other way, which spares the store a record
	// of it when only slots are released.
	Final bool `json:"-"`
}

// Retryable reports whether an upstream's status refunds plan rules: 500, 502, 503 or 504.
func Retryable(status int) bool {
	return status == http.StatusInternalServerError || status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout
}

// settlementPlan is the adjustments of a settlement, by where their charges are recorded.
type settlementPlan struct {
	ticket            ticket.Ticket
	atWorker, inStore []adjustment
	operation         storeproto.Operation
	status            int
	// endedAt is the date at which another worker received the settlement, or 0.
	endedAt algorithm.Micros
}

// forwardedSettlement is the payload that a worker sends to the issuer of a ticket.
type forwardedSettlement struct {
	Settlement
	EndedAt algorithm.Micros `json:"ended_at"`
}

// Settle releases a request's slots and adjusts its charges. Any worker of the fleet will do. A ticket
// counts once: counted is false if it was settled before. After [ErrStoreUnavailable] the worker settles it
// when the store returns, and it is also safe to try again.
func (l *Limiter) Settle(ctx context.Context, s Settlement) (counted bool, err error) {
	plan, err := l.planSettlement(&s)
	if err != nil {
		return false, err
	}
	isIssuer := plan.ticket.Worker == l.workerID.Load()
	switch {
	case l.store == nil && !isIssuer:
		return false, ErrExpiredTicket
	case isIssuer && (l.store == nil || len(plan.atWorker) > 0):
		counted, err = l.settleLocally(&plan)
		if len(plan.inStore) == 0 {
			return counted, err
		}
	case len(plan.atWorker) > 0:
		payload, _ := json.Marshal(forwardedSettlement{s, l.clock.Read().Now}) // a verified ticket and numbers always encode
		l.store.ForwardSettlement(plan.ticket.Worker, string(payload))
	}
	plan.operation.TicketID = plan.ticket.ID
	plan.operation.DedupTTL = plan.computeDedupTTL(s.Final, l.clock.Read().Now)
	return l.adjustInStore(ctx, plan.operation, plan.inStore)
}

// computeDedupTTL returns how long the store must know that the ticket was settled. Releasing a slot is idempotent, so
// for slots alone the record only serves to answer a retry.
func (plan *settlementPlan) computeDedupTTL(isFinal bool, now algorithm.Micros) algorithm.Micros {
	for _, a := range plan.inStore {
		if !a.operand.IsSlotRelease && (a.operand.Cost != 0 || !isFinal) {
			return plan.ticket.ExpiresAt() - now + storeproto.IdempotencyTTL
		}
	}
	if isFinal {
		return 0
	}
	return storeproto.IdempotencyTTL
}

func (s *Settlement) validate() error {
	if s.Status != 0 && (s.Status < 100 || s.Status > 599) {
		return &RequestError{Field: "status", Problem: "must be an HTTP status, from 100 to 599"}
	}
	if s.Cost != nil && (*s.Cost < 0 || *s.Cost > rule.MaxLimit) {
		return &RequestError{Field: "cost", Problem: fmt.Sprintf("must be from 0 to %d", int64(rule.MaxLimit))}
	}
	return s.Units.Validate()
}

func (l *Limiter) planSettlement(s *Settlement) (plan settlementPlan, err error) {
	if err := s.validate(); err != nil {
		return plan, err
	}
	rules, now := l.rules.Load(), l.clock.Read().Now
	t, isValid := ticket.Verify(s.Ticket, &rules.TicketSecret)
	if !isValid || !rules.IsLoaded {
		return plan, ErrBadTicket
	}
	if now > t.ExpiresAt() {
		return plan, ErrExpiredTicket
	}
	plan.ticket = t
	plan.status = s.Status
	plan.operation = storeproto.Operation{Type: storeproto.Adjust, EventID: t.EventID, ChargedAt: t.IssuedAt}
	for _, charge := range t.Charges {
		r := rules.ByID[charge.RuleID]
		if r == nil || r.Generation != charge.Generation || charge.GetUnit() != r.Config.Unit {
			continue
		}
		spec, err := l.compiler.InternLimit(r, charge.Amount, charge.Capacity)
		if err != nil {
			return plan, err
		}
		spec = l.compiler.Specs.SelectAnchor(spec, l.Directory().GetAnchorDay(t.Tenant))
		a := adjustment{
			ref:     counters.Ref{ID: charge.Counter, Spec: spec, IsStale: true},
			operand: s.computeOperand(r, &t, &charge), rule: r.Config, tenant: t.Tenant, attributes: charge.Attributes,
			isInPool: charge.Location == ticket.InPool,
		}
		spec.LimitAt(&a.ref.Limit, now)
		if charge.Location == ticket.AtWorker || a.isInPool {
			plan.atWorker = append(plan.atWorker, a)
		} else {
			plan.inStore = append(plan.inStore, a)
		}
	}
	return plan, nil
}

// computeOperand returns what s adds to a charge of r in t.
func (s *Settlement) computeOperand(r *ruleset.Rule, t *ticket.Ticket, charge *ticket.Charge) (operand storeproto.Operand) {
	charged := float64(t.Cost) * float64(charge.Multiplier)
	if charge.Price != nil {
		charged = float64(charge.Charged)
	}
	count := r.Config.Count
	if charge.Location == ticket.Unreported {
		operand.Mode = storeproto.Unreported
	}
	switch {
	case r.Spec.Kind == algorithm.Concurrency:
		operand.Cost = -1
		operand.IsSlotRelease = true
	case count != nil && s.Status != 0 && !count.Includes(s.Status):
		operand.Cost = -charged
	case charge.Price != nil && charge.Price.DependsOn(s.Units):
		operand.Cost = charge.Price.ComputeCharge(t.Units.Merge(s.Units)) - charged
	case charge.Price == nil && s.Cost != nil:
		operand.Cost = float64(*s.Cost-t.Cost) * float64(charge.Multiplier)
	case Retryable(s.Status) && r.Config.Purpose == rule.Plan && count == nil:
		operand.Cost = -charged
		operand.IsFailureRefund = true
	}
	return operand
}

// settleLocally applies the adjustments of the charges that only this worker has.
func (l *Limiter) settleLocally(plan *settlementPlan) (counted bool, err error) {
	counted, isTooOld := l.settledTickets.Add(&plan.ticket, l.clock.Read().Now)
	for i := range plan.atWorker {
		// Releasing a slot is idempotent, so it needs no record of the ticket.
		switch a := &plan.atWorker[i]; {
		case !counted && (!isTooOld || !a.operand.IsSlotRelease):
		case a.isInPool:
			l.releasePoolSlot(a, plan)
		default:
			l.adjustLocally(a, &plan.operation)
		}
	}
	if isTooOld {
		return false, ErrExpiredTicket
	}
	return counted, nil
}

// settleForwarded settles a ticket of this worker that another one received. That one has answered the caller, so
// errors are dropped.
func (l *Limiter) settleForwarded(payload string) {
	var s forwardedSettlement
	if json.Unmarshal([]byte(payload), &s) != nil {
		return
	}
	if plan, err := l.planSettlement(&s.Settlement); err == nil && len(plan.atWorker) > 0 {
		plan.endedAt = s.EndedAt
		_, _ = l.settleLocally(&plan)
	}
}
