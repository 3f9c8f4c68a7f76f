package counters

import (
	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/budget"
	"github.com/weir-limiter/weir/limiter/internal/clock"
	"github.com/weir-limiter/weir/limiter/internal/hashtable"
	"github.com/weir-limiter/weir/limiter/internal/ruleset"
)

// This file has the life cycle of a permit, which package budget describes. The semaphore is an ordinary concurrency
// counter in the store, and a permit is one of its slots. A permit is never released: its lease ends.

const (
	// permitLease makes renewals cost under 0.04 store operations per check at a check every two seconds. It is also
	// how long a worker that no longer uses a counter, or has crashed, keeps another from its permit.
	permitLease = 60 * algorithm.Second
	// permitValidity ends a holder's budget early enough that its usage is reported within the lease: its syncState is
	// idle after syncStateTTL, and the next maintenance run and batch follow within two seconds.
	permitValidity = permitLease - syncStateTTL - 2*algorithm.Second
	// permitRenewalLead spans two maintenance runs, so one of them renews a permit before it expires.
	permitRenewalLead = 2 * algorithm.Second
	// permitRetryInterval follows a request for a permit that is not granted. A permit that was unused for this long is
	// not renewed: it would save about as many store operations as it costs.
	permitRetryInterval = permitLease / 4
	// minWaitsForPermit checks must wait during the life of one syncState, so at most syncStateTTL apart, before the
	// worker requests a permit. That keeps a key that is spread over the whole fleet from causing many requests.
	minWaitsForPermit = 2
	// semaphoreKeyMask derives the key of a counter's semaphore from its own. It is part of the format in the store.
	semaphoreKeyMask = 0x7065726d697473
)

// semaphoreSpec is that of every semaphore. No entry refers to it, so it is not interned.
var semaphoreSpec = &ruleset.Spec{
	CounterSpec: ruleset.CounterSpec{Kind: algorithm.Concurrency, IsShared: true, IsStrict: true},
	Limit:       algorithm.Limit{Kind: algorithm.Concurrency, Amount: budget.MaxPermits, Capacity: budget.MaxPermits, Window: permitLease},
}

// permitState is a worker's side of one counter's semaphore. Times are monotonic.
type permitState struct {
	// expiresAt ends the permit that the worker holds, and retryAt is the earliest time of its next request.
	expiresAt, retryAt algorithm.Micros
	waitCount          int
}

// hasPermit accepts a nil s.
func (s *syncState) hasPermit(t clock.Instant) bool { return s != nil && t.Mono < s.permit.expiresAt }

// needsPermit excludes a counter with overload control, whose reserves hold only if every worker has fresh state.
func (k *Counter) needsPermit() bool {
	return k.Spec.IsShared && !k.Spec.IsStrict && !k.Spec.HasOverloadControl && budget.NeedsPermit(&k.Limit, k.getReach())
}

// isPermitCandidate reports whether to count k's waits. An entry shows that the worker has recently used k. Permits
// keep their syncStates for a minute, so they leave half of the shard's to other counters.
func (k *Counter) isPermitCandidate() bool {
	return k.entry != nil && k.needsPermit() && !k.shard.isSideTableFull(2*len(k.shard.syncStates))
}

// computePermitBudget is ComputeBudget for a counter without an initial budget.
func (k *Counter) computePermitBudget(claim *Claim, t clock.Instant) (localBudget float64, isSufficient bool) {
	if !k.sync.hasPermit(t) || !k.needsPermit() {
		return 0, false
	}
	unconfirmed := k.getUnconfirmed()
	localBudget = budget.ComputePermitBudget(&k.Limit, k.Balance()+unconfirmed)
	return localBudget, localBudget-unconfirmed-k.sync.awaitedCost >= claim.Required
}

// computeMaxUnreportedWithPermit is computeMaxUnreported for a counter that may have a permit.
func (k *Counter) computeMaxUnreportedWithPermit(t clock.Instant) float64 {
	if k.sync.hasPermit(t) && k.needsPermit() {
		return budget.ComputeMaxUnreported(budget.ComputeInitial(&k.Limit, budget.MaxPermits))
	}
	return k.computeMaxUnreported()
}

// recordWaitWithoutPermit requests a permit for k, which has a syncState, once it would have saved several waits.
func (k *Counter) recordWaitWithoutPermit(claim *Claim, t clock.Instant) {
	if k.sync.hasPermit(t) || !k.isPermitCandidate() || budget.ComputePermitBudget(&k.Limit, k.Balance()) < claim.Required {
		return
	}
	k.sync.permit.waitCount++
	if k.sync.permit.waitCount >= minWaitsForPermit {
		k.requestPermit(t)
	}
}

// isRenewalDue reports whether s has a permit that is in use and about to expire.
func (s *syncState) isRenewalDue(t clock.Instant) bool {
	return s.hasPermit(t) && s.permit.expiresAt-t.Mono <= permitRenewalLead && t.Mono-s.usedAt < permitRetryInterval
}

// requestPermit asks the store for a permit in the background. The lease starts no earlier than t.
func (k *Counter) requestPermit(t clock.Instant) {
	if t.Mono < k.sync.permit.retryAt || !k.needsPermit() || k.isStoreDown() {
		return
	}
	k.sync.permit.retryAt = t.Mono + permitRetryInterval
	s, state := k.shard, k.sync
	semaphore := Ref{
		ID:   hashtable.ID{Key: k.ID.Key ^ semaphoreKeyMask, HashTag: k.ID.HashTag},
		Spec: semaphoreSpec, Limit: semaphoreSpec.Limit,
		IsStale: true, // so that no replica is kept
	}
	s.table.syncer.AcquireInBackground(semaphore, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		state.permit.expiresAt = t.Mono + permitValidity
	})
}
