// Package guard is what the HTTP middleware and the gRPC interceptors share: a check before the handler,
// and a settlement after it.
package guard

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/internal/ticket"
)

// Limiter checks and settles. A [*limiter.Limiter] does so in process, and a client calls remote workers.
type Limiter interface {
	Check(context.Context, limiter.Request) (limiter.Decision, error)
	Settle(context.Context, limiter.Settlement) (counted bool, err error)
}

// Guard checks one request and settles it. Guards are pooled, so what a handler may keep is in an [Admission].
type Guard struct {
	Decision limiter.Decision

	limiter   Limiter
	admission *Admission
	// draft has the ticket of a limiter in this process, which is signed only if there is something to settle.
	draft ticket.Draft
	// attributes backs those of the request: its host, and three custom ones.
	attributes [4]limiter.Attribute
	// hasResponded says that the response began while the client was still connected.
	hasResponded bool
}

var guards = sync.Pool{New: func() any { return new(Guard) }}

// Acquire returns a guard for one request. The caller must call [Guard.Release] once.
func Acquire(l Limiter) *Guard {
	g := guards.Get().(*Guard)
	g.limiter = l
	return g
}

// Release makes g available for another request.
func (g *Guard) Release() {
	g.limiter = nil
	g.admission = nil
	g.hasResponded = false
	g.draft.Reset()
	guards.Put(g)
}

// GetAttributeBuffer returns an empty slice for the request's attributes. It is valid until [Guard.Release].
func (g *Guard) GetAttributeBuffer() []limiter.Attribute { return g.attributes[:0] }

// Check sets g.Decision, and modifies request. It ignores the deadline and cancellation of ctx, because a client
// could otherwise force a failure mode's decision.
func (g *Guard) Check(ctx context.Context, request *limiter.Request) (err error) {
	request.WantTicket = true
	if inProcess, isInProcess := g.limiter.(*limiter.Limiter); isInProcess {
		request.TicketDraft = &g.draft
		g.Decision, err = inProcess.Check(context.Background(), *request) // it reads no value of a context
		return err
	}
	request.Attributes = slices.Clone(request.Attributes) // another implementation may keep the request
	g.Decision, err = g.limiter.Check(context.WithoutCancel(ctx), *request)
	return err
}

// Admit initializes admission as the context of an allowed request's handler, with the parent ctx.
func (g *Guard) Admit(ctx context.Context, admission *Admission) {
	admission.Context = ctx
	admission.HoldsSlot = g.Decision.HoldsSlot
	g.admission = admission
}

// BeginResponse records that the response's status is final. A client that reads it and disconnects at once then
// still gets the refund of a rule with count.
func (g *Guard) BeginResponse() { g.hasResponded = g.Decision.NeedsStatus && g.admission.Err() == nil }

// Settle ends an admitted request whose response had the HTTP status.
func (g *Guard) Settle(status int) {
	if g.admission.Err() != nil && (!g.hasResponded || limiter.Retryable(status)) {
		status = 0 // a status caused by the client's own disconnect is not refunded
	}
	cost := g.admission.cost.Load()
	units := g.admission.Units()
	hasEffect := g.Decision.HoldsSlot || g.Decision.NeedsStatus || cost != nil || len(units) > 0 || limiter.Retryable(status)
	if !hasEffect {
		return
	}
	signed := cmp.Or(g.Decision.Ticket, g.draft.Sign())
	if signed == "" {
		return
	}
	// After an error the worker retries in the background. At worst the slot expires after its rule's window.
	settlement := limiter.Settlement{Ticket: signed, Status: status, Cost: cost, Units: units, Final: true}
	_, _ = g.limiter.Settle(context.WithoutCancel(g.admission.Context), settlement)
}
