package limiter

import (
	"cmp"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/slots"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

// A concurrency rule that adapts or shares has a pool for each counter. An adaptive limit is enforced by the pool alone.
// A fixed one is enforced by the counter as usual, after the pool has enforced the shares. The counter's shard lock
// keeps other checks out between a pool's Check and its Acquire.

var reasonByRefusal = [...]Reason{slots.Full: NoSlot, slots.Shed: Shed, slots.OverShare: OverShare}

// ConcurrencyStats is the state on this worker of a concurrency rule that adapts or shares.
type ConcurrencyStats struct {
	Rule string `json:"rule"`
	// Limit is the fleet's current limit. If the rule has several counters, it is that of the one used last.
	Limit    int64 `json:"limit"`
	InFlight int64 `json:"in_flight"`
	// Succeeded counts the requests so far that were settled without an error, and LatencySeconds is their sum.
	Succeeded      int64   `json:"succeeded"`
	LatencySeconds float64 `json:"latency_seconds"`
}

// ConcurrencyStats lists the concurrency rules that adapt or share, and that this worker has had requests for.
func (l *Limiter) ConcurrencyStats() (all []ConcurrencyStats) {
	byRule := l.pools.CollectStats(l.clock.Read().Mono)
	if len(byRule) == 0 {
		return nil
	}
	for _, r := range l.rules.Load().Rules {
		if stats, isKnown := byRule[r.Config.ID]; isKnown && r.HasPools {
			all = append(all, ConcurrencyStats{
				Rule: r.Config.ID, Limit: stats.Limit, InFlight: stats.InFlight,
				Succeeded: stats.SuccessCount, LatencySeconds: stats.Latency.Duration().Seconds(),
			})
		}
	}
	return all
}

func (l *Limiter) newPools() *slots.Set {
	return slots.NewSet(slots.SetConfig{
		WorkerID: l.config.Seed, GetWorkerCount: l.counters.GetWorkerCount,
		StartExchanges: func(pool *slots.Pool) { l.store.StartExchanges(pool) },
	})
}

func (l *Limiter) sweepPools() {
	rules := l.rules.Load()
	l.pools.Sweep(func(ruleID string) bool { return rules.ByID[ruleID] != nil && rules.ByID[ruleID].HasPools }, l.clock.Read().Mono)
}

// isAdaptive is false under an override, whose limit is fixed.
func (m *ruleMatch) isAdaptive() bool {
	return m.Rule.Config.Adaptive != nil && m.variant == m.Rule.GetOwnVariant()
}

func (m *ruleMatch) usesPool() bool {
	return m.Rule.HasPools && m.Spec != nil && (m.isAdaptive() || m.Rule.Config.Adaptive == nil)
}

// getLimit returns the subject's limit.
func (m *ruleMatch) getLimit() int64 {
	if m.source == sourcePool {
		return int64(m.Limit.Capacity)
	}
	return m.variant.Limit
}

func (e *evaluation) buildPoolRequest(m *ruleMatch) slots.Request {
	return slots.Request{
		Rank: m.Overload.Rank, Tenant: m.Overload.Tenant, Weight: m.Overload.Weight, Count: m.Required, IsRetry: e.turn == m.counterID,
	}
}

func (m *ruleMatch) buildPoolConfig() slots.Config {
	limit := float64(m.Spec.Capacity)
	config := slots.Config{RuleID: m.Rule.Config.ID, Limit: limit, Min: limit, Max: limit, IsShared: m.Spec.IsShared, Lease: m.Limit.Window}
	if bounds := m.Rule.Config.Adaptive; bounds != nil {
		config.IsAdaptive = true
		config.Min = float64(bounds.Min)
		config.Max = float64(bounds.Max)
	}
	return config
}

// evaluateByPool reports whether the match's pool has decided it. If not, its counter does.
func (e *evaluation) evaluateByPool(m *ruleMatch) (isDecided bool) {
	if !m.usesPool() || m.roundTrip != tripNone || m.Required == 0 {
		return false
	}
	config := m.buildPoolConfig()
	pool := e.limiter.pools.FindOrCreate(m.ID, &config, e.time.Mono)
	if pool == nil {
		return false // the counter enforces the starting value
	}
	request := e.buildPoolRequest(m)
	verdict := pool.Check(&config, &request, e.time.Mono)
	isRefused := verdict.Refusal != slots.NotRefused && !m.isForced
	if !config.IsAdaptive && !isRefused {
		m.Overload.Reserve = verdict.Reserve
		m.Overload.PriorityReserve = 0
		if verdict.ReserveReason == slots.Shed {
			m.Overload.PriorityReserve = verdict.Reserve
		}
		return false
	}
	m.source = sourcePool
	m.Limit.Amount = verdict.Limit
	m.Limit.Capacity = verdict.Limit
	m.result = storeproto.Result{Balance: verdict.Available, TimeUntilFull: verdict.MeanHoldTime}
	m.isDegraded = false
	switch {
	case m.Required > config.Max && !m.isForced:
		m.refusal = NeverFits
	case isRefused:
		m.refusal = reasonByRefusal[verdict.Refusal]
		m.result.RetryAfter = min(max(verdict.MeanHoldTime, algorithm.Second), config.Lease)
	}
	if config.IsShared && e.limiter.store.IsDown(m.ID.HashTag) {
		m.applyFailureMode()
	}
	return true
}

// commitToPool records a match of an admitted check in its pool, if it has one.
func (e *evaluation) commitToPool(m *ruleMatch) {
	if m.refusal != "" { // a shadow rule
		e.recordPoolRefusal(m)
		return
	}
	pool := e.findPool(m)
	if pool == nil {
		return
	}
	request := e.buildPoolRequest(m)
	request.Count = m.Spend
	subject := &e.requests[m.requestIndex].subject
	class := slots.ComputeEndpointClass(subject.Method, subject.Endpoint)
	if needsName := pool.Acquire(&request, e.getEventID(), class, e.time.Mono); needsName {
		pool.SetTenantName(&request, e.formatTenantName(m))
	}
	if m.source == sourcePool {
		m.result.Balance = max(m.result.Balance-m.Spend, 0)
	}
}

// recordPoolRefusal counts a refused match as demand in its pool, if it has one.
func (e *evaluation) recordPoolRefusal(m *ruleMatch) {
	pool := e.findPool(m)
	if pool == nil || m.refusal == StoreUnavailable {
		return
	}
	request := e.buildPoolRequest(m)
	if needsName := pool.RecordRefusal(&request, e.time.Mono); needsName {
		pool.SetTenantName(&request, e.formatTenantName(m))
	}
}

func (e *evaluation) findPool(m *ruleMatch) *slots.Pool {
	if !m.usesPool() {
		return nil
	}
	return e.limiter.pools.Find(m.ID)
}

// releasePoolSlot applies an adjustment whose charge has the location ticket.InPool.
func (l *Limiter) releasePoolSlot(a *adjustment, plan *settlementPlan) {
	pool, t := l.pools.Find(a.ref.ID), l.clock.Read()
	endedAt := min(t.ToMono(cmp.Or(plan.endedAt, t.Now)), t.Mono)
	if pool != nil && pool.Release(plan.ticket.EventID, plan.status, endedAt, t.Mono) {
		l.observeAdjustment(a, plan.ticket.IssuedAt, &storeproto.Result{Applied: -1})
	}
}
