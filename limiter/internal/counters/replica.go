package counters

import (
	"math"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/budget"
	"github.com/weir-limiter/weir/limiter/internal/clock"
	"github.com/weir-limiter/weir/limiter/internal/overload"
	"github.com/weir-limiter/weir/limiter/internal/ruleset"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

// A shared counter is a replica: the last state read from the store plus local usage since, so its balance is an
// upper bound. This file has what a check does with one. It gathers the inputs of package budget's formulas.

// Claim is what one check asks of one counter.
type Claim struct {
	Rule *ruleset.Rule
	// Required is the balance that the check needs, and Spend what it is charged. They differ for a peek.
	Required, Spend float64
	// Overload has the priority class, and the reserve that the check must leave to higher ones.
	Overload overload.Request
}

// getReach returns how many workers may be using k, or 0 if that is unknown.
func (k *Counter) getReach() float64 {
	table := k.shard.table
	workerCount := table.GetWorkerCount()
	if k.Spec.HasAffinity && (workerCount == 0 || table.config.AffinityReach < workerCount) {
		workerCount = table.config.AffinityReach
	}
	return float64(workerCount)
}

// ComputeInitialBudget returns what the worker may admit on k without fresh state. It needs no lock.
func (k *Counter) ComputeInitialBudget() float64 {
	if k.Spec.IsStrict {
		return 0
	}
	return budget.ComputeInitial(&k.Limit, k.getReach())
}

func (k *Counter) computeMaxUnreported() float64 {
	return min(budget.ComputeMaxUnreported(k.ComputeInitialBudget()), hasSyncState-1)
}

// hasOutageBacklog reports whether a counter without a syncState has more unreported usage than it may, which only an
// outage can cause.
func (k *Counter) hasOutageBacklog() bool {
	return k.unreported > 0 && k.unreported > k.computeMaxUnreported()
}

// getUnreported returns the usage of the current window that has not been sent.
func (k *Counter) getUnreported() float64 {
	if k.sync != nil {
		return k.sync.report.Spent
	}
	return k.unreported
}

// getUnconfirmed returns the usage that the last reply doesn't include.
func (k *Counter) getUnconfirmed() float64 {
	if k.sync != nil {
		return k.sync.report.Spent + k.sync.backgroundCost + k.sync.inFlight
	}
	return k.unreported
}

func (k *Counter) getAwaitedCost() float64 {
	if k.sync == nil {
		return 0
	}
	return k.sync.awaitedCost
}

// RecordUse notes that a check of rule is using k.
func (k *Counter) RecordUse(rule *ruleset.Rule, t clock.Instant) {
	if k.sync == nil {
		return
	}
	if k.sync.spec != k.Spec {
		k.sync.syncedAt = clock.MinTime // a reply under another limit earns no budget under this one
	}
	k.sync.usedAt = t.Mono
	k.sync.spec = k.Spec
	k.sync.rule = rule
}

// ComputeBudget returns the local budget for claim: what the worker may admit in total between two replies.
// isSufficient says that claim fits in what is left of it, after the checks that wait for the store.
func (k *Counter) ComputeBudget(claim *Claim, t clock.Instant) (localBudget float64, isSufficient bool) {
	initial := k.ComputeInitialBudget()
	if initial == 0 {
		return k.computePermitBudget(claim, t)
	}
	reach, unconfirmed, awaited := k.getReach(), k.getUnconfirmed(), k.getAwaitedCost()
	available := k.Balance() + unconfirmed - claim.Overload.Reserve
	inFlight := budget.ComputeInFlightUsage(reach, awaited, k.sync.getUnbudgeted(t))
	if k.sync.isFresh(t) {
		state := k.buildFreshState(claim, t)
		if k.HasSustainedRefusals(t) && state.IsExhausted() {
			localBudget = state.ComputeExhausted(initial, available, k.sync.estimateSurge(t), k.sync.dither)
		} else {
			localBudget = state.Compute(initial, available-inFlight, reach)
		}
	} else if !k.hasLowBalanceHint() {
		localBudget = budget.ComputeWithoutState(initial, available-inFlight, reach)
	}
	return localBudget, localBudget-unconfirmed-awaited >= claim.Required
}

func (k *Counter) buildFreshState(claim *Claim, t clock.Instant) budget.FreshState {
	demand := k.sync.estimateDemand(claim)
	return budget.FreshState{
		Limit: &k.Limit, Age: max(t.Mono-k.sync.syncedAt, 0), RoundTrip: k.sync.roundTrip, BusyTime: t.Mono - k.sync.createdAt,
		SyncedBalance: k.sync.syncedBalance, Balance: k.Balance(), Reserve: claim.Overload.Reserve, Cost: claim.Required,
		LocalFraction: demand.LocalFraction, LocalRate: demand.Local, FleetRate: demand.Fleet, HigherPriorityRate: demand.HigherPriority,
	}
}

// IsFresh reports whether the store has recently sent k's state.
func (k *Counter) IsFresh(t clock.Instant) bool { return k.sync.isFresh(t) }

// RequestRefresh asks the store for k's state in the background.
func (k *Counter) RequestRefresh(rule *ruleset.Rule, t clock.Instant) {
	if k.ReserveEntry(t) && k.track(rule, t) {
		k.scheduleReport(true)
	}
}

// HasSustainedRefusals reports whether k keeps refusing this worker's checks, and the store has recently agreed.
func (k *Counter) HasSustainedRefusals(t clock.Instant) bool {
	s := k.sync
	return s != nil && s.refusalStreak >= minRefusalStreak && t.Mono-s.refusedAt < refusalStreakTTL && t.Mono-s.syncedAt < refusalStreakTTL
}

// IsExhausted reports whether fresh state shows that a claim beyond the budget can be refused without the store.
func (k *Counter) IsExhausted(claim *Claim, t clock.Instant) bool {
	if !k.sync.isFresh(t) || !k.HasSustainedRefusals(t) {
		return false
	}
	state := k.buildFreshState(claim, t)
	return state.IsExhausted()
}

// RecordShareUse notes that a check of rule can't wait for a slow store.
func (k *Counter) RecordShareUse(rule *ruleset.Rule, t clock.Instant) {
	if k.track(rule, t) {
		k.sync.usedShareAt = t.Mono
	}
}

// FitsShare reports whether claim fits in the worker's share of the remaining balance. With nothing unconfirmed, one
// request of any size may use the whole balance, so that small limits and the last units stay usable.
func (k *Counter) FitsShare(claim *Claim, t clock.Instant) bool {
	unconfirmed := k.getUnconfirmed()
	if k.Limit.Kind == algorithm.Bucket {
		unconfirmed = min(unconfirmed, k.state.Used+k.state.Debt) // the rest has refilled
	}
	remaining := k.Balance() - claim.Overload.Reserve
	if !k.Limit.Kind.UsesLog() {
		remaining += unconfirmed
	} else if k.sync.isFresh(t) {
		// The replica of a log drops the store's whole total when the oldest event expires.
		remaining = min(remaining, k.sync.syncedBalance+k.Limit.RefillIn(t.Mono-k.sync.syncedAt))
	}
	unconfirmed += k.getAwaitedCost()
	if algorithm.Fits(unconfirmed, 0) && algorithm.Fits(claim.Required, remaining) {
		return true
	}
	if k.hasLowBalanceHint() || k.getReach() == 0 {
		remaining = min(remaining, storeproto.InitialBudgetFraction*k.Limit.Capacity)
	}
	return algorithm.Fits(unconfirmed+claim.Required, budget.ComputeShare(remaining, k.sync.getUnbudgeted(t), k.getReach()))
}

// AddAwaited counts a claim that is about to wait for the store against the budget. It reports whether it did, and
// the caller must then call RemoveAwaited.
func (k *Counter) AddAwaited(claim *Claim, t clock.Instant) bool {
	if k.sync == nil && k.ComputeInitialBudget() == 0 && !k.isPermitCandidate() || !k.track(claim.Rule, t) {
		return false
	}
	k.sync.awaitedCost += claim.Spend
	k.recordWaitWithoutPermit(claim, t)
	return true
}

// RemoveAwaited undoes AddAwaited. A reset may have replaced the syncState in between.
func (k *Counter) RemoveAwaited(claim *Claim) {
	if k.sync != nil {
		k.sync.awaitedCost = max(k.sync.awaitedCost-claim.Spend, 0)
	}
}

// AddUnconfirmedEvent counts a log event that is on its way to the store against the worker's share.
func (k *Counter) AddUnconfirmedEvent(cost float64) {
	if k.sync != nil {
		k.sync.backgroundCost += cost
	}
}

// PrepareSlotsForOutage drops the store's slots from the replica, since any of them may have been released. Under the
// failure mode "local" it also scales the limit to this worker's part.
func (k *Counter) PrepareSlotsForOutage(claim *Claim, t clock.Instant) {
	if k.log != nil {
		k.log.SetRemoteTotal(t.Mono, 0)
	}
	if k.Spec.FailsLocal {
		k.Limit = k.Spec.Limit.Scale(1/max(k.getReach(), 1), claim.Required)
	}
}

// Admission describes an admission that the store has not seen.
type Admission struct {
	Amount float64
	// Budget is the local budget that admitted it, or 0.
	Budget float64
	// ByFailureMode says that the rule's failure mode admitted it. IsLate says that the store didn't answer in time
	// although its circuit breaker is closed.
	ByFailureMode, IsLate bool
}

// RecordAdmission adds an admission to the next report. It returns what the caller must charge the replica.
func (k *Counter) RecordAdmission(claim *Claim, admission Admission, t clock.Instant) (charge float64) {
	amount := admission.Amount
	charge = amount
	if admission.ByFailureMode {
		charge *= k.computeOutageWeight()
	}
	if k.Limit.Kind.UsesLog() {
		return charge // takeOutageEvents reports a sliding log's
	}
	charge = min(charge, max(k.Limit.Capacity, amount))
	unconfirmed := k.getUnconfirmed() + amount
	isDue := unconfirmed > min(k.computeMaxUnreportedWithPermit(t), budget.MaxUnreportedChecks*claim.Spend)
	isOutage := admission.ByFailureMode && !admission.IsLate
	if isOutage {
		// The sweep reports the backlog afterwards, which keeps syncStates few. One is needed only if the entry can't hold
		// the amount, or to tell a bucket's own usage from what it assumes of other workers.
		isDue = unconfirmed >= hasSyncState-1 || isDue && charge > amount && k.Limit.Kind == algorithm.Bucket
	}
	// At half the budget, the reply arrives before the other half is spent.
	flushNow := admission.IsLate || admission.Budget > 0 && unconfirmed >= admission.Budget/2 && !k.IsExhausted(claim, t)
	if (isDue || flushNow) && k.track(claim.Rule, t) {
		k.scheduleReport(flushNow)
	}
	if k.sync == nil {
		k.unreported += amount
		if isOutage {
			k.unreported = min(k.unreported, math.Ceil(k.state.Used+amount)) // the rest has refilled
		}
		return charge
	}
	k.sync.report.Spent += amount
	k.sync.report.Attempted += claim.Spend
	k.sync.report.NoDebt = k.sync.report.NoDebt || isOutage
	k.sync.assumedUnreported += charge - amount
	k.sync.assumedUnconfirmed += charge - amount
	return charge
}

// computeOutageWeight returns how many requests one stands for. Under the failure mode "local" a worker keeps
// counting against the whole limit, and assumes that the others keep their last proportion of the demand.
func (k *Counter) computeOutageWeight() float64 {
	if !k.Spec.FailsLocal || k.Limit.Kind == algorithm.Concurrency {
		return 1
	}
	if s := k.sync; s != nil && s.isSteady && s.localDemand >= minRefusalStreak {
		return max(s.fleetDemand/s.localDemand, 1)
	}
	return max(k.getReach(), 1)
}

// getAssumedUsage returns an upper bound on what computeOutageWeight has added to the replica.
func (k *Counter) getAssumedUsage() float64 {
	switch {
	case k.sync != nil:
		return k.sync.assumedUnconfirmed
	case k.Spec.FailsLocal:
		return k.unreported * max(k.getReach()-1, 0)
	}
	return 0
}

// Refusal describes a refusal by a shared counter.
type Refusal struct {
	RetryAfter algorithm.Micros
	// ByStore says that the store refused, and so has counted the demand. ByShare says that the worker's share did.
	ByStore, ByShare bool
}

// RecordRefusal counts a refusal as demand, and keeps replies coming for as long as refusals do.
func (k *Counter) RecordRefusal(claim *Claim, refusal Refusal, t clock.Instant) {
	if !k.track(claim.Rule, t) {
		return
	}
	s := k.sync
	if t.Mono-s.refusedAt >= refusalStreakTTL {
		s.refusalStreak = 0
	}
	s.refusalStreak++
	s.refusedAt = t.Mono
	s.usedAt = t.Mono
	if refusal.ByStore {
		return
	}
	s.report.Attempted += claim.Spend
	age := t.Mono - s.syncedAt
	if refusal.RetryAfter >= algorithm.Second && age <= refusalStreakTTL/2 {
		return // nothing refills soon, so a reply is needed only before the streak's state expires
	}
	isBriefWait := refusal.RetryAfter <= storeproto.SyncInterval
	k.scheduleReport(isBriefWait && (refusal.ByShare || age > storeproto.SyncInterval/4 && s.estimateSurge(t) > 0))
}
