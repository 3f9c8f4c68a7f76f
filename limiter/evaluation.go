package limiter

import (
	"context"
	"math/rand/v2"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/clock"
	"github.com/weir-limiter/weir/limiter/internal/counters"
	"github.com/weir-limiter/weir/limiter/internal/hashtable"
	"github.com/weir-limiter/weir/limiter/internal/ruleset"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
	"github.com/weir-limiter/weir/limiter/internal/storesync"
	"github.com/weir-limiter/weir/limiter/internal/ticket"
	"github.com/weir-limiter/weir/limiter/internal/units"
	"github.com/weir-limiter/weir/rule"
)

// evaluation is the scratch state of one verdict, which may cover several requests. Evaluations are pooled.
type evaluation struct {
	limiter  *Limiter
	rules    *ruleset.Set
	time     clock.Instant
	requests []requestState
	matches  []ruleMatch
	// primaries has one match for each distinct counter, and locks has their counters.
	primaries []*ruleMatch
	locks     counters.LockSet
	// eventID identifies the check in logs. It is 0 until getEventID is called.
	eventID uint64

	isRefused bool
	// forceStoreRead sends every shared counter to the store, whatever its replica shows.
	forceStoreRead bool
	// hasWaited says that the first round trip is over.
	hasWaited bool
	call      storesync.Call
	// turn is the counter in whose queue the check has its turn. It is zero in the first evaluation.
	turn hashtable.ID
	// wasQueued says that the check has waited in a queue.
	wasQueued bool

	selector        ruleset.Selector
	rulePositions   []int32
	textBuffer      []byte
	attributeBuffer []Attribute
	ticketCharges   []ticket.Charge
	outcomes        []Outcome
	// event is what the observer gets. It points to decision.
	event    Event
	decision Decision

	// inline backs the slices until they outgrow it. Allocated separately, they would be small enough to share
	// cache lines with those of another core's evaluation.
	inline struct {
		requests                         [1]requestState
		matches                          [4]ruleMatch
		primaries                        [4]*ruleMatch
		outcomes                         [4]Outcome
		rulePositions, selectorPositions [32]int32
		_                                [64]byte
	}
}

// requestState is one request of an evaluation.
type requestState struct {
	subject    rule.Subject
	cost       int64
	units      Units
	isEstimate bool
	requestID  string
	// ticketDraft, if set, receives the ticket.
	ticketDraft *ticket.Draft
	// anchorDay is that of the tenant in the directory, or 0.
	anchorDay int
	// priority is what the first enforced capacity rule made of the request.
	priority                                         rule.Priority
	isPeek, needsTicket, isPreflight, describesLimit bool
}

// ruleMatch is one rule that applies to one request. doc.go describes its states.
type ruleMatch struct {
	// Counter is unbound, with a nil Spec, for a limit of 0.
	counters.Counter
	// Claim covers all the requests on this counter.
	counters.Claim
	variant      *ruleset.LimitVariant
	requestIndex int
	// multiplier is the rule's entry of costs, and ownSpend what this request alone is charged.
	multiplier int64
	ownSpend   float64
	// price takes the place of multiplier for a rule with a unit.
	price *units.Price
	// primary is the match that is evaluated for this one. It differs when several requests share a counter.
	primary *ruleMatch
	// counterID names the whole counter. subcounterIndex is being tried, after triedCount others have refused.
	counterID                   hashtable.ID
	subcounterIndex, triedCount int32
	// canReplace says that the rule has a replaces list and applies under every interpretation of the path.
	canReplace bool
	// isForced says that the rule may not refuse: it sheds, and the request is critical.
	isForced bool
	// anchorDay selects the period of a billing_month rule.
	anchorDay uint8

	source    decisionSource
	roundTrip roundTripState
	// isAwaited says that the counter's budget is reduced by this match, which waits for the store.
	isAwaited bool
	// isLate says that the match is degraded although the circuit breaker is closed.
	isDegraded, isLate bool
	// op is the operation that carries the match to the store, until its answer is read.
	op           *storesync.Op
	operandIndex int

	// refusal is set when the rule refuses. With tripNeeded, it is what the replica predicts.
	refusal     Reason
	result      storeproto.Result
	localBudget float64
	// chargedAt is the store's time of a charge that the store made.
	chargedAt algorithm.Micros
}

// decisionSource is what decided a match.
type decisionSource uint8

const (
	sourceNone decisionSource = iota
	sourceLocal
	sourceBudget
	sourceStore
	sourceShare
	sourceFailureMode
	sourcePool
)

// roundTripState is the progress of a match's operation in the store.
type roundTripState uint8

const (
	tripNone roundTripState = iota
	tripNeeded
	tripUnanswered
	// tripGranted and tripRefused are the verdict on the whole operation, which another match may have caused.
	tripGranted
	tripRefused
)

func (l *Limiter) newEvaluation() *evaluation {
	e := &evaluation{limiter: l}
	e.event = Event{Decision: &e.decision, Stripe: l.lastStripe.Add(1)}
	e.requests = e.inline.requests[:0]
	e.matches = e.inline.matches[:0]
	e.primaries = e.inline.primaries[:0]
	e.outcomes = e.inline.outcomes[:0]
	e.rulePositions = e.inline.rulePositions[:0]
	e.selector = ruleset.NewSelector(e.inline.selectorPositions[:0])
	if l.store != nil {
		e.call = l.store.NewCall()
	}
	return e
}

// acquireEvaluation returns an empty evaluation. Put it back in l.evaluations.
func (l *Limiter) acquireEvaluation() *evaluation {
	e := l.evaluations.Get().(*evaluation)
	e.reset(l.clock.Read())
	return e
}

func (e *evaluation) reset(t clock.Instant) {
	e.rules = e.limiter.rules.Load()
	e.time = t
	e.requests = e.requests[:0]
	e.matches = e.matches[:0]
	e.eventID = 0
	e.turn = hashtable.ID{}
	e.wasQueued = false
	e.isRefused, e.forceStoreRead, e.hasWaited = false, false, false
}

// extendSlice lengthens *s by one element, and returns it. Unlike append it copies nothing: within the capacity, the
// element keeps its old contents.
func extendSlice[T any](s *[]T) *T {
	length := len(*s)
	if length == cap(*s) {
		*s = append(*s, make([]T, 1)...)
	}
	*s = (*s)[:length+1]
	return &(*s)[length]
}

// run decides the requests that have been matched.
func (e *evaluation) run(ctx context.Context) {
	if needsStore := e.start(ctx); needsStore {
		e.finishWithStore(ctx)
	}
}

// start decides what the worker can by itself. If needsStore is set, the rest has been sent to the store, and the
// caller must call finishWithStore.
func (e *evaluation) start(ctx context.Context) (needsStore bool) {
	e.prepareMatches()
	if e.decideLocally() {
		return false
	}
	e.setDeadline(ctx)
	e.sendFirstRound()
	return true
}

// decideLocally evaluates subcounters until the verdict is final or needs the store, and reports whether it is final.
func (e *evaluation) decideLocally() (isFinal bool) {
	for e.evaluate() {
		if !e.isRefused || !e.moveToNextSubcounters() {
			return true
		}
	}
	return false
}

func (e *evaluation) getEventID() uint64 {
	if e.eventID == 0 {
		e.eventID = rand.Uint64() | 1
	}
	return e.eventID
}
