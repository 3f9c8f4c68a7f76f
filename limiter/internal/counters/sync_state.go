package counters

import (
	"math"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/clock"
	"github.com/weir-limiter/weir/limiter/internal/overload"
	"github.com/weir-limiter/weir/limiter/internal/ruleset"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

const (
	// freshStateTTL is how long a reply earns a budget. It spans two sync intervals, so one late report is tolerated.
	freshStateTTL = 2 * storeproto.SyncInterval
	// refusalStreakTTL ends a streak of refusals, and is how long a worker repeats the store's refusal. It is
	// therefore the longest delay before a refund or a reset reaches a flooding caller.
	refusalStreakTTL = 5 * storeproto.SyncInterval
	// minRefusalStreak refusals are each confirmed by the store, so that a caller who retries at a human pace sees a
	// refund at once. It is also the fewest requests from which a rate is estimated: their error is about 35%.
	minRefusalStreak = 8
	// syncStateTTL is how long an idle counter keeps its syncState: until its demand has decayed to 0.1%.
	syncStateTTL = 2 * algorithm.Second
	// keysPerSideEntry bounds a shard's syncStates and retained values, which are up to ten times the size of an
	// entry, so that each map adds at most as much memory as the entries take.
	keysPerSideEntry = 16
	minSideEntries   = 64
)

// syncState is what a worker keeps for a counter only while it is busy. Its shard's lock guards it. Times are monotonic.
type syncState struct {
	// rule and spec are the latest that a check used. rule is nil until one has.
	rule              *ruleset.Rule
	spec              *ruleset.Spec
	createdAt, usedAt algorithm.Micros
	overload          *overload.Controller

	// report is the usage that hasn't been sent, and inFlight the usage that was sent but not yet answered.
	report                   storeproto.Report
	inFlight                 float64
	isQueued, isFlushPending bool
	// backgroundCost is that of the log events that are queued as operations.
	backgroundCost float64
	// awaitedCost is the cost of the checks that wait for the store.
	awaitedCost float64
	// assumedUnreported is what the failure mode "local" charged the replica for other workers since the last
	// report, and assumedUnconfirmed since the last reply.
	assumedUnreported, assumedUnconfirmed float64

	// syncedAt is when the last answered batch was sent. The other fields of this group are from its reply.
	syncedAt, roundTrip        algorithm.Micros
	syncedBalance, fleetDemand float64
	// unbudgeted is what that batch spent beyond the worker's budget.
	unbudgeted float64
	dither     float64

	// localDemand is this worker's part of fleetDemand, as of reportedAt. isSteady says that reports are frequent
	// enough for it to be a fair measure. The last one held lastAttempted, made over lastReportGap.
	localDemand, lastAttempted float64
	reportedAt, lastReportGap  algorithm.Micros
	isSteady                   bool

	hasSentHint   bool
	refusalStreak int
	refusedAt     algorithm.Micros
	// usedShareAt is the last decision that couldn't wait for a slow store.
	usedShareAt algorithm.Micros

	permit permitState
}

func (s *shard) isSideTableFull(size int) bool {
	return size > max(s.table.maxKeysPerShard/keysPerSideEntry, minSideEntries)
}

// ensureSyncState gives k a syncState, unless the shard has no capacity for one. The caller saves k.
func (k *Counter) ensureSyncState(t clock.Instant) bool {
	if k.sync != nil {
		return true
	}
	if k.shard.isSideTableFull(len(k.shard.syncStates)) || !k.ReserveEntry(t) {
		return false
	}
	k.sync = &syncState{
		spec: k.Spec, createdAt: t.Mono, usedAt: t.Mono,
		report:             storeproto.Report{Spent: k.unreported, Attempted: k.unreported, At: t.Mono, NoDebt: k.hasOutageBacklog()},
		assumedUnconfirmed: k.getAssumedUsage(),
		syncedAt:           clock.MinTime, reportedAt: clock.MinTime, refusedAt: clock.MinTime, usedShareAt: clock.MinTime,
		permit: permitState{expiresAt: clock.MinTime, retryAt: clock.MinTime},
	}
	k.unreported = 0
	setInMap(&k.shard.syncStates, k.ID, k.sync)
	return true
}

// track is ensureSyncState on behalf of a check of rule. It saves k if the syncState is new.
func (k *Counter) track(rule *ruleset.Rule, t clock.Instant) bool {
	if k.sync == nil {
		if !k.ensureSyncState(t) {
			return false
		}
		k.Save(t)
	}
	k.sync.rule = rule
	return true
}

// scheduleReport adds k, which has a syncState, to the next batch. With flushNow that is sent at once.
func (k *Counter) scheduleReport(flushNow bool) {
	syncer, state := k.shard.table.syncer, k.sync
	if !state.isQueued {
		state.isQueued = true
		syncer.Enqueue(k.ID)
	}
	if flushNow && !state.isFlushPending {
		state.isFlushPending = true
		syncer.FlushNow(k.ID.HashTag)
	}
}

func (k *Counter) isStoreDown() bool { return k.shard.table.syncer.IsDown(k.ID.HashTag) }

// advanceReport moves unreported usage to the window that it now belongs to.
func (s *syncState) advanceReport(limit *algorithm.Limit, t clock.Instant) {
	report := &s.report
	if limit.Kind.HasWindows() {
		switch limit.CountBoundaries(t.ToDate(report.At), t.Now) {
		case 0:
		case 1:
			report.SpentPrevious = report.Spent
			report.Spent = 0
		default:
			report.SpentPrevious = 0
			report.Spent = 0
		}
	}
	report.At = max(report.At, t.Mono)
}

// isFresh accepts a nil s.
func (s *syncState) isFresh(t clock.Instant) bool {
	return s != nil && t.Mono-s.syncedAt <= freshStateTTL
}

// getUnbudgeted accepts a nil s.
func (s *syncState) getUnbudgeted(t clock.Instant) float64 {
	if !s.isFresh(t) {
		return 0
	}
	return s.unbudgeted
}

// recordAnsweredReport decays localDemand the way the store decays the fleet's demand.
func (s *syncState) recordAnsweredReport(attempted float64, t clock.Instant) {
	gap := t.Mono - s.reportedAt
	s.localDemand = s.localDemand*math.Exp(-float64(gap)/float64(storeproto.DemandDecay)) + attempted
	s.reportedAt = t.Mono
	s.isSteady = gap <= storeproto.DemandDecay
	s.lastAttempted = attempted
	s.lastReportGap = min(gap, syncStateTTL)
}

// estimateLocalRate returns this worker's attempted cost per microsecond, since its last report but one.
func (s *syncState) estimateLocalRate(t clock.Instant) float64 {
	duration := s.lastReportGap + min(t.Mono-s.reportedAt, storeproto.IdempotencyTTL)
	return (s.lastAttempted + s.report.Attempted) / float64(max(duration, storeproto.SyncInterval))
}

// estimateSurge returns this worker's part of the demand if most of it has just moved here, and otherwise 0. The
// decayed counts would take several reports to show that.
func (s *syncState) estimateSurge(t clock.Instant) float64 {
	const (
		// Above one half, at most one worker can claim a surge. The rest is a margin for sampling error.
		minFraction = 0.7
		// Within 5% of the recent demand, the decayed count has caught up.
		caughtUpFraction = 0.95
	)
	attempted, duration := s.report.Attempted, t.Mono-s.reportedAt
	if s.lastReportGap <= storeproto.SyncInterval {
		attempted += s.lastAttempted
		duration += s.lastReportGap
	}
	recentDemand := attempted / float64(max(duration, 1)) * float64(storeproto.DemandDecay)
	hasMostDemand := attempted >= minRefusalStreak && recentDemand >= minFraction*s.fleetDemand
	if s.overload != nil || !hasMostDemand || s.localDemand > caughtUpFraction*min(recentDemand, s.fleetDemand) {
		return 0
	}
	return min(recentDemand/s.fleetDemand, 1)
}

// estimateDemand returns the demand that claim competes with.
func (s *syncState) estimateDemand(claim *Claim) overload.DemandEstimate {
	if s.overload != nil {
		return s.overload.EstimateDemand(&claim.Overload)
	}
	local := s.localDemand + s.report.Attempted
	fleet := max(s.fleetDemand, s.localDemand) + s.report.Attempted
	return overload.DemandEstimate{
		LocalFraction: (local + claim.Required) / (fleet + claim.Required),
		Local:         local / float64(storeproto.DemandDecay),
		Fleet:         fleet / float64(storeproto.DemandDecay),
	}
}
