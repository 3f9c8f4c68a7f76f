package counters

import (
	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/hashtable"
	"github.com/weir-limiter/weir/limiter/internal/ruleset"
	"github.com/weir-limiter/weir/rule"
)

// These types define the pages of snapshot format 1. gob matches fields by name and loads zero for a name that it
// doesn't find, so a field may be added but never renamed. Times are dates, so that downtime counts as refill.

// snapshotPage is one shard.
type snapshotPage struct {
	Terms           []savedSpec
	Counters        []savedCounter
	Last            bool
	SettlementStats []savedSettlementStat
}

type savedSpec struct {
	RuleID                        uint64
	Kind                          algorithm.Kind
	Amount, Capacity              int64
	Window                        rule.Window
	Timezone                      string
	AnchorDay                     int
	Shared, Strict, Gated, Routed bool
}

type savedCounter struct {
	ID savedID
	// Terms is an index into the page's Terms.
	Terms    int
	State    savedState
	Retained *savedRetained
	// Events starts with the retained events of a log.
	Events    []savedEvent
	LogLimits *savedLogLimits
	// Unreported is the part of a replica's usage that was never sent to the store.
	Unreported float64
}

type savedID struct {
	Key uint64
	Tag uint16
}

type savedState struct {
	Used, Previous, Debt float64
	At                   algorithm.Micros
}

type savedEvent struct {
	ID   uint64
	At   algorithm.Micros
	Cost float64
}

type savedLogLimits struct {
	MaxCapacity                   float64
	RetainedWindow, RetainedUntil algorithm.Micros
}

type savedRetained struct {
	Kind                      algorithm.Kind
	IsCalendar                bool
	Amount, Capacity, MaxDebt float64
	Window, Origin, ExpiresAt algorithm.Micros
	State                     savedState
}

type savedSettlementStat struct {
	ID        savedID
	Value     float64
	ExpiresAt algorithm.Micros
}

func encodeID(id hashtable.ID) savedID { return savedID{Key: id.Key, Tag: id.HashTag} }

func (id savedID) decode() hashtable.ID { return hashtable.ID{Key: id.Key, HashTag: id.Tag} }

func encodeSpec(s *ruleset.Spec) savedSpec {
	return savedSpec{
		RuleID: s.RuleHash, Kind: s.Kind, Amount: s.Amount, Capacity: s.Capacity, Window: s.Window, Timezone: s.Timezone, AnchorDay: s.AnchorDay,
		Shared: s.IsShared, Strict: s.IsStrict, Gated: s.HasOverloadControl, Routed: s.HasAffinity,
	}
}

func (s *savedSpec) decode() ruleset.CounterSpec {
	return ruleset.CounterSpec{
		RuleHash: s.RuleID, Kind: s.Kind, Amount: s.Amount, Capacity: s.Capacity, Window: s.Window, Timezone: s.Timezone, AnchorDay: s.AnchorDay,
		IsShared: s.Shared, IsStrict: s.Strict, HasOverloadControl: s.Gated, HasAffinity: s.Routed,
	}
}

func encodeRetained(retained *algorithm.Retained) *savedRetained {
	if retained == nil {
		return nil
	}
	limit := &retained.Limit
	return &savedRetained{
		Kind: limit.Kind, IsCalendar: limit.IsCalendar, Amount: limit.Amount, Capacity: limit.Capacity, MaxDebt: limit.MaxDebt,
		Window: limit.Window, Origin: limit.Origin, ExpiresAt: retained.ExpiresAt, State: savedState(retained.State),
	}
}

// decode returns the zero value for a nil s, or for one whose limit is out of range.
func (s *savedRetained) decode() algorithm.Retained {
	if s == nil || s.Kind.UsesLog() || s.Window <= 0 || s.Amount <= 0 || s.Capacity <= 0 {
		return algorithm.Retained{}
	}
	limit := algorithm.Limit{
		Kind: s.Kind, IsCalendar: s.IsCalendar, Amount: s.Amount, Capacity: s.Capacity, MaxDebt: s.MaxDebt,
		Window: s.Window, Origin: s.Origin,
	}
	return algorithm.Retained{Limit: limit, State: algorithm.State(s.State), ExpiresAt: s.ExpiresAt}
}
