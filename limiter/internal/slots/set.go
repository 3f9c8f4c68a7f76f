package slots

import (
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/weir-limiter/weir/limiter/internal/adaptive"
	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/hashtable"
	"github.com/weir-limiter/weir/limiter/internal/overload"
)

const (
	// MaxPools bounds the pools of a worker, at about 6 kB each, and their reports to 55,000 a second.
	MaxPools = 4096
	// idleTTL is how long an idle pool keeps its limit and baseline, unless the set is half full.
	idleTTL = 3600 * algorithm.Second
)

// SetConfig connects a Set to its worker.
type SetConfig struct {
	// WorkerID identifies the worker as a leader, and seeds its rounding.
	WorkerID       uint64
	GetWorkerCount func() int
	// StartExchanges makes the store's client call TakeReport and ApplyReply, until TakeReport reports false.
	StartExchanges func(*Pool)
}

// Set is all the pools of a worker. It is safe for concurrent use.
type Set struct {
	config SetConfig

	mu          sync.RWMutex
	pools       map[hashtable.ID]*Pool
	statsByRule map[string]*ruleStats
}

// ruleStats is the successful responses of one rule's pools.
type ruleStats struct{ successCount, latencyMicros atomic.Int64 }

// NewSet returns an empty set.
func NewSet(config SetConfig) *Set {
	return &Set{config: config, pools: map[hashtable.ID]*Pool{}, statsByRule: map[string]*ruleStats{}}
}

// getLeaderTag returns the worker's ID as a float64 that is exact and not 0.
func (s *Set) getLeaderTag() float64 { return float64(s.config.WorkerID%(1<<52) + 1) }

// Find returns the pool of a counter, or nil.
func (s *Set) Find(id hashtable.ID) *Pool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.pools[id]
}

// FindOrCreate returns nil if the pool is new and the set has MaxPools.
func (s *Set) FindOrCreate(id hashtable.ID, config *Config, now algorithm.Micros) *Pool {
	if p := s.Find(id); p != nil {
		return p
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if p := s.pools[id]; p != nil || len(s.pools) >= MaxPools {
		return p
	}
	if s.statsByRule[config.RuleID] == nil {
		s.statsByRule[config.RuleID] = new(ruleStats)
	}
	p := &Pool{
		id: id, set: s, stats: s.statsByRule[config.RuleID], random: rand.New(rand.NewPCG(s.config.WorkerID, id.Key)),
		holders: map[uint64]holder{}, usedAt: now, integratedAt: now, updatedAt: now, exchange: exchangeState{remoteRatio: -1},
	}
	p.flows.initialize()
	p.configureLocked(config)
	s.pools[id] = p
	return p
}

// Sweep drops the idle pools, and those of the rules that usesPools rejects.
func (s *Set) Sweep(usesPools func(ruleID string) bool, now algorithm.Micros) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ttl := idleTTL
	if len(s.pools) > MaxPools/2 {
		ttl = reportLinger
	}
	for id, p := range s.pools {
		p.mu.Lock()
		p.expireLeasesIfDueLocked(now)
		if len(p.holders) == 0 && now-p.usedAt > ttl || !usesPools(p.config.RuleID) {
			delete(s.pools, id)
		}
		p.mu.Unlock()
	}
	for ruleID := range s.statsByRule {
		if !usesPools(ruleID) {
			delete(s.statsByRule, ruleID)
		}
	}
}

// Stats is the state of one rule's pools on this worker.
type Stats struct {
	// Limit is the fleet's limit of the counter that was used last.
	Limit, InFlight int64
	// SuccessCount counts the successful responses so far, and Latency is their sum.
	SuccessCount int64
	Latency      algorithm.Micros
	usedAt       algorithm.Micros
}

// CollectStats returns the stats of each rule that has had a pool, by its ID.
func (s *Set) CollectStats(now algorithm.Micros) map[string]Stats {
	s.mu.RLock()
	defer s.mu.RUnlock()
	byRule := map[string]Stats{}
	for _, p := range s.pools {
		p.mu.Lock()
		p.expireLeasesIfDueLocked(now)
		stats := byRule[p.config.RuleID]
		stats.InFlight += int64(p.sumInFlight(rankCount))
		if p.usedAt >= stats.usedAt {
			stats.usedAt = p.usedAt
			stats.Limit = int64(math.Round(p.limit))
		}
		stats.SuccessCount = p.stats.successCount.Load()
		stats.Latency = algorithm.Micros(p.stats.latencyMicros.Load())
		byRule[p.config.RuleID] = stats
		p.mu.Unlock()
	}
	return byRule
}

// ForEachShare visits the maxPerPool tenants with the most demand in each pool. Demand and Share are requests per second.
func (s *Set) ForEachShare(maxPerPool int, now algorithm.Micros, visit func(ruleID string, share overload.TenantShare)) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, p := range s.pools {
		p.mu.Lock()
		p.advanceLocked(now)
		for _, f := range p.flows.tracked[:min(len(p.flows.tracked), maxPerPool)] {
			if holdTime := p.estimate.holdTime * f.holdRatio; f.hasName && holdTime > 0 {
				visit(p.config.RuleID, overload.TenantShare{
					Name: f.name, Rank: f.rank, Weight: f.weight, Demand: f.getFleetRate() / f.holdRatio, Share: f.part / holdTime,
				})
			}
		}
		p.mu.Unlock()
	}
}

// ComputeEndpointClass hashes a method and a path. It skips the segments that have a digit, which are mostly IDs.
func ComputeEndpointClass(method, path string) int {
	const fnvOffset, fnvPrime = 2166136261, 16777619
	hash := uint32(fnvOffset)
	addText := func(text string) {
		for i := range len(text) {
			hash = (hash ^ uint32(text[i])) * fnvPrime
		}
		hash *= fnvPrime
	}
	addText(method)
	for segment := range strings.SplitSeq(path, "/") {
		if !strings.ContainsAny(segment, "0123456789") {
			addText(segment)
		}
	}
	return int(hash >> 16 % adaptive.ClassCount)
}
