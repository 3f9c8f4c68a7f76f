package counters

import (
	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/clock"
	"github.com/weir-limiter/weir/limiter/internal/ruleset"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

// A counter's limit changes when its rule is edited, when an override starts or expires, or when two requests of one
// subject match different overrides. algorithm.SwitchLimit converts the usage. This file applies it to entries.

// switchSpec converts k.state from savedSpec to k.Spec, through every edit in between, and saves the entry. A switch
// loses no usage, so it is saved even if the check is then refused.
func (k *Counter) switchSpec(savedSpec *ruleset.Spec, t clock.Instant) {
	var retained algorithm.Retained
	if k.retained != nil {
		retained = *k.retained
	}
	var from, to algorithm.Limit
	savedSpec.LimitAt(&from, k.state.At)
	for next := savedSpec.GetSuccessor(); next != nil && next != k.Spec; next = next.GetSuccessor() {
		changedAt := max(next.GetChangedAt(t), k.state.At, retained.State.At)
		next.LimitAt(&to, changedAt)
		if !from.Equal(&to) {
			algorithm.SwitchLimit(&from, &to, &k.state, &retained, changedAt, changedAt)
		}
		from = to
	}
	if !from.Equal(&k.Limit) {
		algorithm.SwitchLimit(&from, &k.Limit, &k.state, &retained, k.Spec.GetChangedAt(t), t.Now)
	}
	k.Limit.Advance(&k.state, t.Now)
	retained.Advance(t.Now)
	k.setRetained(&retained)
	if k.Spec.IsShared && k.Spec.Capacity < savedSpec.Capacity {
		k.reportUnderLargerLimit(savedSpec, t)
	}
	k.Save(t)
}

// loadLog reads the log of an entry that was saved under savedSpec, and expires its events.
func (k *Counter) loadLog(savedSpec *ruleset.Spec, t clock.Instant) {
	k.log = k.shard.logs[k.ID]
	switch {
	case k.log == nil:
	case k.Spec.IsShared || k.Limit.Kind == algorithm.Concurrency:
		// The store retains the events of a shared log, and a slot is free once its lease has ended.
		k.log.Expire(k.Limit.Window, t.Mono)
	default:
		if latest := savedSpec.GetLatest(); latest.Limit.Window > k.Limit.Window {
			k.log.Advance(&latest.Limit, t.Mono) // a longer window may have applied without any check
		}
		k.log.Advance(&k.Limit, t.Mono)
	}
	if savedSpec != k.Spec {
		k.Save(t)
	}
}

// hasRetainedEvents reports whether k is a log with usage under an earlier, longer window.
func (k *Counter) hasRetainedEvents() bool { return k.log != nil && len(k.log.RetainedEvents()) > 0 }

// setRetained stores a copy of retained. The caller saves k. When the shard has too many, usage is retained only
// for a counter that is exhausted under its new limit, because only there is any of it clamped.
func (k *Counter) setRetained(retained *algorithm.Retained) {
	s := k.shard
	if !retained.IsSet() || k.retained == nil && s.isSideTableFull(len(s.retained)) && algorithm.Fits(1, k.Balance()) {
		delete(s.retained, k.ID)
		k.retained = nil
		return
	}
	if k.retained == nil {
		k.retained = new(algorithm.Retained)
		setInMap(&s.retained, k.ID, k.retained)
	}
	*k.retained = *retained
}

// loadRetained reads the retained usage of an entry that had some when it was saved, and drops it if it has expired.
func (k *Counter) loadRetained(t clock.Instant) {
	k.retained = k.shard.retained[k.ID]
	if k.retained == nil {
		return
	}
	k.retained.Advance(t.Now)
	if !k.retained.IsSet() {
		delete(k.shard.retained, k.ID)
		k.retained = nil
	}
}

// reportUnderLargerLimit handles usage that the larger spec admitted and the store has not seen. Under k's smaller
// limit it must not become debt, and the store would discard the part that doesn't fit. So if k is exhausted, it is
// reported first under the larger limit.
func (k *Counter) reportUnderLargerLimit(larger *ruleset.Spec, t clock.Instant) {
	unreported := k.unreported
	if k.sync != nil {
		report := &k.sync.report
		unreported = report.Spent + report.SpentPrevious
		report.NoDebt = report.NoDebt || unreported > 0
	}
	if unreported == 0 || algorithm.Fits(1, k.Balance()) || k.isStoreDown() {
		return
	}
	ref := Ref{ID: k.ID, Spec: larger}
	larger.LimitAt(&ref.Limit, t.Now)
	k.shard.table.syncer.EnqueueFirst(ref)
}

// applyRemoteRetained takes the retained usage from the store's reply, and converts remote.State to k.Limit if a
// stale limit left it under another one. The caller then applies remote.State and saves k.
func (k *Counter) applyRemoteRetained(remote *storeproto.Counter, t clock.Instant) {
	if k.Limit.Kind.UsesLog() {
		return
	}
	if remote.StaleLimit && !remote.StateLimit.Equal(&k.Limit) {
		algorithm.SwitchLimit(&remote.StateLimit, &k.Limit, &remote.State, &remote.Retained, 0, remote.State.At)
	}
	if !remote.Retained.IsSet() && k.retained == nil {
		return
	}
	remote.Retained.Advance(t.Now)
	remote.Retained.Adjust(&k.Limit, k.getUnreported(), t.Now)
	k.setRetained(&remote.Retained)
}
