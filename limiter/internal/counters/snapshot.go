package counters

import (
	"encoding/gob"
	"fmt"
	"slices"

	"github.com/weir-limiter/weir/internal/timeslice"
	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/clock"
	"github.com/weir-limiter/weir/limiter/internal/hashtable"
	"github.com/weir-limiter/weir/limiter/internal/ruleset"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

// EncodePages writes the worker's own counters and its restorable replicas, one shard at a time. isFinal says that no
// more reports will be sent. Only then is unreported usage marked as such: otherwise it could be counted twice.
func (table *Table) EncodePages(encoder *gob.Encoder, isFinal bool) error {
	var page snapshotPage
	job := timeslice.Start()
	for i := range table.shards {
		if !isFinal {
			job.Yield()
		}
		table.shards[i].fillPage(&page, isFinal)
		page.Last = i == len(table.shards)-1
		if !page.Last && len(page.Counters)+len(page.SettlementStats) == 0 {
			continue
		}
		if err := encoder.Encode(page); err != nil {
			return err
		}
	}
	return nil
}

func (s *shard) fillPage(page *snapshotPage, isFinal bool) {
	*page = snapshotPage{Terms: page.Terms[:0], Counters: page.Counters[:0]}
	specIndexes := map[*ruleset.Spec]int{}
	var k Counter
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.table.config.Clock.Read()
	s.forEachEntryLocked(func(entry *hashtable.Entry) {
		spec := s.table.config.Specs.Get(entry.SpecIndex()).GetLatest()
		if spec.IsShared && !storeproto.IsRestorable(&spec.Limit) {
			return
		}
		s.loadEntryLocked(&k, entry, t)
		if k.isUnused() {
			return
		}
		if _, isListed := specIndexes[k.Spec]; !isListed {
			specIndexes[k.Spec] = len(page.Terms)
			page.Terms = append(page.Terms, encodeSpec(k.Spec))
		}
		page.Counters = append(page.Counters, k.encode(specIndexes[k.Spec], isFinal, t))
	})
	for id, stat := range s.settlementStats {
		page.SettlementStats = append(page.SettlementStats, savedSettlementStat{ID: encodeID(id), Value: stat.Value, ExpiresAt: stat.ExpiresAt})
	}
}

func (k *Counter) encode(specIndex int, isFinal bool, t clock.Instant) savedCounter {
	saved := savedCounter{ID: encodeID(k.ID), Terms: specIndex, State: savedState(k.state), Retained: encodeRetained(k.retained)}
	if k.log != nil {
		for _, event := range slices.Concat(k.log.RetainedEvents(), k.log.Events()) {
			saved.Events = append(saved.Events, savedEvent{ID: event.ID, At: t.ToDate(event.At), Cost: event.Cost})
		}
		limits := &k.log.Limits
		saved.LogLimits = &savedLogLimits{MaxCapacity: limits.MaxCapacity, RetainedWindow: limits.RetainedWindow, RetainedUntil: t.ToDate(limits.RetainedUntil)}
	} else if k.Spec.IsShared {
		replica := k.getReplica(t)
		saved.State = savedState{Used: replica.Used, Previous: replica.Previous, Debt: replica.Debt, At: k.state.At}
		if isFinal {
			saved.Unreported = min(k.getUnreported(), replica.Used+replica.Debt)
		}
	}
	return saved
}

// DecodePages reads what EncodePages wrote. After an error, the pages before it stay loaded.
func (table *Table) DecodePages(decoder *gob.Decoder) error {
	for {
		var page snapshotPage
		if err := decoder.Decode(&page); err != nil {
			return err
		}
		if err := table.loadPage(&page); err != nil || page.Last {
			return err
		}
	}
}

func (table *Table) loadPage(page *snapshotPage) error {
	specs := make([]*ruleset.Spec, len(page.Terms))
	for i, saved := range page.Terms {
		if saved.Kind > algorithm.Concurrency || saved.Amount < 1 || saved.Capacity < 1 {
			return fmt.Errorf("limit is out of range: kind=%d amount=%d capacity=%d", saved.Kind, saved.Amount, saved.Capacity)
		}
		counterSpec := saved.decode()
		counterSpec.IsShared = counterSpec.IsShared && table.syncer != nil
		var err error
		specs[i], err = table.config.Specs.Intern(counterSpec)
		if err != nil {
			return err
		}
	}
	for _, saved := range page.SettlementStats {
		s := table.getShard(saved.ID.Key)
		s.mu.Lock()
		s.setSettlementStatLocked(saved.ID.decode(), algorithm.SettlementStat{Value: saved.Value, ExpiresAt: saved.ExpiresAt})
		s.mu.Unlock()
	}
	t := table.config.Clock.Read()
	for i := range page.Counters {
		saved := &page.Counters[i]
		if saved.Terms < 0 || saved.Terms >= len(specs) || saved.ID.Key == 0 || saved.ID.Tag >= hashtable.HashTagCount {
			return fmt.Errorf("counter is out of range: key=%d tag=%d limit_index=%d", saved.ID.Key, saved.ID.Tag, saved.Terms)
		}
		spec := specs[saved.Terms]
		table.Update(Ref{ID: saved.ID.decode(), Spec: spec, Limit: spec.Limit}, t, func(k *Counter) { k.restore(saved, t) })
	}
	return nil
}

// restore clamps times to the present, so that a clock that was set back during the downtime doesn't delay the refill.
func (k *Counter) restore(saved *savedCounter, t clock.Instant) {
	if !k.ReserveEntry(t) {
		return
	}
	k.state = algorithm.State(saved.State)
	k.state.At = min(k.state.At, t.Now)
	k.Limit.Advance(&k.state, t.Now)
	if retained := saved.Retained.decode(); retained.IsSet() {
		retained.State.At = min(retained.State.At, t.Now)
		retained.Advance(t.Now)
		k.setRetained(&retained)
	}
	for _, event := range saved.Events {
		k.getOrCreateLog().Add(algorithm.Event{ID: event.ID, At: min(t.ToMono(event.At), t.Mono), Cost: event.Cost})
	}
	if limits := saved.LogLimits; limits != nil && k.log != nil && limits.MaxCapacity >= 1 {
		k.log.Limits.MaxCapacity = limits.MaxCapacity
		if limits.RetainedWindow > 0 {
			k.log.Limits.RetainedWindow = limits.RetainedWindow
			k.log.Limits.RetainedUntil = min(t.ToMono(limits.RetainedUntil), t.Mono+limits.RetainedWindow)
		}
	}
	isSameWindow := !k.Limit.Kind.HasWindows() || k.Limit.CountBoundaries(saved.State.At, t.Now) == 0
	if saved.Unreported > 0 && k.Spec.IsShared && isSameWindow && k.ensureSyncState(t) {
		k.sync.report.Spent = saved.Unreported
		k.sync.report.NoDebt = true
		k.scheduleReport(false)
	}
	k.Save(t)
}
