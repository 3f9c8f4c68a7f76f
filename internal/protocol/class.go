package protocol

import (
	"fmt"
	"slices"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

// Outcome is the result of a check: allowed, would_refuse, or the reason for a refusal.
type Outcome string

// The outcomes that are not refusals.
const (
	Allowed Outcome = "allowed"
	// WouldRefuse is a shadow rule's result for a request that it would refuse if it were enforced.
	WouldRefuse Outcome = "would_refuse"
)

// Refused reports whether the request was refused. If so, the outcome is a [limiter.Reason].
func (o Outcome) Refused() bool { return o != Allowed && o != WouldRefuse }

func (o Outcome) String() string { return string(o) }

// Class packs a scope, a priority and an outcome. Classes are stored, so the tables below are append-only.
type Class uint16

// ClassCount is one more than the largest class.
const ClassCount = 8 << scopeShift

// ClassesPerScope is the number of classes that share one scope: each priority with each outcome.
const ClassesPerScope = 1 << scopeShift

const (
	priorityShift = 4
	scopeShift    = 6
	outcomeMask   = 1<<priorityShift - 1
)

// The outcome bits of [Allowed] and [WouldRefuse].
const (
	ClassAllowed     Class = 0
	ClassWouldRefuse Class = 1
)

var (
	classScopes     = [8]rule.Scope{"", rule.ScopeIP, rule.ScopeGlobal, rule.ScopeTenant, rule.ScopeUser, rule.ScopeKey, rule.ScopeRoute}
	classPriorities = [4]rule.Priority{rule.Critical, rule.High, rule.Normal, rule.Low}
	classOutcomes   = []Outcome{Allowed, WouldRefuse, Outcome(limiter.OverLimit), Outcome(limiter.Shed), Outcome(limiter.OverShare),
		Outcome(limiter.NoSlot), Outcome(limiter.StoreUnavailable), Outcome(limiter.NeverFits),
		Outcome(limiter.QueueFull), Outcome(limiter.QueueTimeout), Outcome(limiter.Banned)}
)

// ClassOf packs its arguments. The scope is empty when no rule applied.
func ClassOf(scope rule.Scope, priority rule.Priority, outcome Outcome) Class {
	return ScopeBits(scope) | PriorityBits(priority) | OutcomeBits(outcome)
}

// ScopeBits returns the scope's part of a class. It is a switch, not a search of classScopes, because every
// decision calls it.
func ScopeBits(scope rule.Scope) Class {
	switch scope {
	case rule.ScopeIP:
		return 1 << scopeShift
	case rule.ScopeGlobal:
		return 2 << scopeShift
	case rule.ScopeTenant:
		return 3 << scopeShift
	case rule.ScopeUser:
		return 4 << scopeShift
	case rule.ScopeKey:
		return 5 << scopeShift
	case rule.ScopeRoute:
		return 6 << scopeShift
	}
	return 0
}

// PriorityBits returns the priority's part of a class.
func PriorityBits(priority rule.Priority) Class { return Class(priority.Rank()&3) << priorityShift }

// OutcomeBits returns the outcome's part of a class. The most frequent refusal skips the search.
func OutcomeBits(outcome Outcome) Class {
	if outcome == Outcome(limiter.OverLimit) {
		return 2
	}
	return Class(slices.Index(classOutcomes, outcome) & outcomeMask)
}

// Scope is the scope of the deciding rule, or empty when no rule applied.
func (c Class) Scope() rule.Scope { return classScopes[c>>scopeShift&7] }

// Priority is the request's priority.
func (c Class) Priority() rule.Priority { return classPriorities[c>>priorityShift&3] }

// Outcome is the result of the check. A reason that only a later release knows is named by its number.
func (c Class) Outcome() Outcome {
	if index := int(c & outcomeMask); index < len(classOutcomes) {
		return classOutcomes[index]
	}
	return Outcome(fmt.Sprintf("reason_%d", c&outcomeMask))
}
