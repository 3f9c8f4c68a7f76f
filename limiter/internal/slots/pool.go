// Package slots holds, at the worker, the slots of the concurrency rules that adapt or share.
//
// A [Pool] is one counter. It measures the demand of each flow, which is a tenant at a priority, in slots: by Little's
// law, the rate of its requests times their hold time. allocation.go divides the limit between the flows, and each
// flow's part between the workers by their demand, so no check waits for the store. exchange.go sums the measurements
// of the fleet in the store's demand table, and elects the one worker whose controller moves the limit.
//
// A pool with a fixed limit only enforces the shares. The limit itself is enforced exactly, by the rule's counter.
//
// Times are monotonic, and durations of type float64 are in seconds.
package slots

import (
	"cmp"
	"math"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"

	"github.com/weir-limiter/weir/limiter/internal/adaptive"
	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/hashtable"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

const (
	rankCount = 4
	// updateInterval is how often a busy pool allocates its slots: twice per report, so each reply takes effect.
	updateInterval = storeproto.SyncInterval / 4
	// holdRatioWeight is the weight of one request in its flow's relative hold time.
	holdRatioWeight = 1.0 / 16
	// maxHoldRatio bounds one sample of that, so that a single stuck request doesn't cost a tenant its share.
	maxHoldRatio = 20
)

// Config is what a rule says of a pool.
type Config struct {
	RuleID string
	// Limit is the starting value if IsAdaptive is set. Otherwise Min and Max equal it.
	Limit, Min, Max float64
	IsAdaptive      bool
	IsShared        bool
	Lease           algorithm.Micros
}

// Request is a claim of Count slots.
type Request struct {
	// Rank is the priority, from 0 for critical.
	Rank int
	// Tenant is a hash, or 0 if the rule has no shares.
	Tenant        uint64
	Weight, Count float64
	// IsRetry says that the request has waited in a queue, and was counted as demand before.
	IsRetry bool
}

// Refusal is why a request doesn't fit.
type Refusal uint8

// The refusals.
const (
	NotRefused Refusal = iota
	Full
	// Shed and OverShare say that the slots are kept for higher priorities, or for other tenants.
	Shed
	OverShare
)

// Verdict is the result of [Pool.Check].
type Verdict struct {
	Refusal Refusal
	// Limit is the fleet's, and Available what this worker may still give to the request's flow.
	Limit, Available float64
	// Reserve is how many slots of a fixed limit the request must leave free. ReserveReason is for whom.
	Reserve       float64
	ReserveReason Refusal
	MeanHoldTime  algorithm.Micros
}

// holder is the slots of one check.
type holder struct {
	flow       *flow
	acquiredAt algorithm.Micros
	count      float64
	class      int
}

// Pool is the slots of one counter. It is safe for concurrent use, but the caller must keep other checks from running
// between a Check and its Acquire.
type Pool struct {
	id    hashtable.ID
	set   *Set
	stats *ruleStats

	mu     sync.Mutex
	config Config
	limit  float64
	// controller is nil unless this worker moves the limit.
	controller *adaptive.Controller
	random     *rand.Rand

	holders map[uint64]holder
	// nextExpiry is at or before the end of the first lease.
	nextExpiry algorithm.Micros
	inFlight   [rankCount]float64
	flows      flowTable
	estimate   estimate

	// observed is what this worker has measured since it last reported, up to integratedAt.
	observed     observations
	integratedAt algorithm.Micros
	exchange     exchangeState

	usedAt, updatedAt, ditheredAt algorithm.Micros
	// dither rounds the slots of queued requests. It is uniform in [0, 1).
	dither float64
}

// observations are the sums that workers add up.
type observations struct {
	adaptive.Window
	// admittedWork and completedWork count requests by their flows' relative hold times.
	admittedWork, completedWork float64
}

func toSeconds(duration algorithm.Micros) float64 { return duration.Duration().Seconds() }

func (p *Pool) sumInFlight(rankLimit int) (sum float64) {
	for _, count := range p.inFlight[:rankLimit] {
		sum += count
	}
	return sum
}

// Check reports whether request fits, and takes nothing.
func (p *Pool) Check(config *Config, request *Request, now algorithm.Micros) Verdict {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.configureLocked(config)
	p.advanceLocked(now)
	f := p.flows.findAdmitting(request)
	limit := math.Round(p.limit)

	available := math.Floor(f.slots + p.random.Float64())
	if request.IsRetry && f.isLimited {
		// A waiter tries until it succeeds, so it fills its slots, and a new random number would always let it in.
		available = math.Floor(f.target + p.dither)
	}
	available -= f.inFlight
	// A flow within its part doesn't wait for lower priorities, or heavier tenants, to release slots.
	competing := p.sumInFlight(rankCount)
	if p.estimate.isProtected[request.Rank] {
		competing = p.sumInFlight(request.Rank + 1)
	} else if !f.isLimited {
		competing = p.sumInFlight(request.Rank) + p.flows.sumUnlimitedInFlight(request.Rank)
	}
	if p.config.IsAdaptive {
		available = min(available, limit+f.overdraft-competing)
	}

	verdict := Verdict{Limit: limit, Available: max(available, 0), MeanHoldTime: algorithm.Micros(p.estimate.holdTime * float64(algorithm.Second))}
	if f.isLimited && !p.config.IsAdaptive {
		verdict.Reserve = f.reserve
		verdict.ReserveReason = f.refusal
	}
	if available < request.Count {
		verdict.Refusal = max(f.refusal, Full)
	}
	return verdict
}

// configureLocked applies an edit of the rule. Only a new starting value discards the limit that was found.
func (p *Pool) configureLocked(config *Config) {
	if *config == p.config {
		return
	}
	if config.Limit != p.config.Limit || !config.IsAdaptive {
		p.limit = config.Limit
		p.controller = nil
	}
	p.config = *config
	p.limit = min(max(p.limit, config.Min), config.Max)
	p.nextExpiry = 0
	p.updatedAt = min(p.updatedAt, p.integratedAt-updateInterval)
	if p.controller != nil {
		p.controller.SetConfig(p.getControllerConfig())
	}
}

func (p *Pool) getControllerConfig() adaptive.Config {
	config := adaptive.Config{Min: p.config.Min, Max: p.config.Max, PropagationDelay: toSeconds(updateInterval)}
	if p.config.IsShared {
		config.PropagationDelay = toSeconds(2 * storeproto.SyncInterval)
	}
	return config
}

// RecordRefusal counts a request that the rule refused as demand. If needsName is set, call [Pool.SetTenantName].
func (p *Pool) RecordRefusal(request *Request, now algorithm.Micros) (needsName bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !request.IsRetry {
		needsName = p.flows.recordDemand(request)
		p.observed.Refused += request.Count
	}
	p.markUsedLocked(now)
	return needsName
}

// Acquire takes the slots of request, whether or not they fit. class is that of its endpoint. If needsName is set,
// call [Pool.SetTenantName].
func (p *Pool) Acquire(request *Request, eventID uint64, class int, now algorithm.Micros) (needsName bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.integrateLocked(now)
	if !request.IsRetry {
		needsName = p.flows.recordDemand(request)
	}
	f := p.flows.findAdmitting(request)
	f.inFlight += request.Count
	p.inFlight[f.rank] += request.Count
	p.observed.admittedWork += request.Count * f.holdRatio
	p.holders[eventID] = holder{flow: f, acquiredAt: now, count: request.Count, class: class}
	p.nextExpiry = min(p.nextExpiry, now+p.config.Lease)
	p.markUsedLocked(now)
	return needsName
}

// SetTenantName sets the name that [Set.ForEachShare] shows for the tenant of a recorded request.
func (p *Pool) SetTenantName(request *Request, name []byte) {
	const maxNameBytes = 64
	p.mu.Lock()
	defer p.mu.Unlock()
	if f := p.flows.byID[computeFlowID(request)]; f != nil {
		f.name = strings.ToValidUTF8(string(name[:min(len(name), maxNameBytes)]), "")
		f.hasName = true
	}
}

// Release frees one slot of eventID, whose response had the HTTP status at endedAt. It reports whether one was held.
func (p *Pool) Release(eventID uint64, status int, endedAt, now algorithm.Micros) (wasHeld bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	h, wasHeld := p.holders[eventID]
	if !wasHeld {
		return false
	}
	p.integrateLocked(now)
	p.freeLocked(eventID, h, 1)
	latency := toSeconds(max(endedAt-h.acquiredAt, 1))
	p.observed.Completed++
	switch {
	case status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable || status == http.StatusGatewayTimeout:
		p.observed.Overloaded++
	case status < http.StatusBadRequest:
		p.observed.RecordSuccess(h.class, latency)
		p.stats.successCount.Add(1)
		p.stats.latencyMicros.Add(int64(endedAt - h.acquiredAt))
	}
	if holdTime := p.estimate.holdTime; p.isInOutageLocked(now) {
		sample := toSeconds(now-h.acquiredAt) / h.flow.holdRatio
		p.estimate.holdTime = cmp.Or(holdTime, sample) + algorithm.HoldTimeWeight*(sample-cmp.Or(holdTime, sample))
	} else if holdTime > 0 {
		ratio := min(toSeconds(now-h.acquiredAt)/holdTime, maxHoldRatio)
		h.flow.holdRatio += holdRatioWeight * (ratio - h.flow.holdRatio)
	}
	p.markUsedLocked(now)
	p.advanceLocked(now)
	return true
}

func (p *Pool) freeLocked(eventID uint64, h holder, count float64) {
	h.flow.inFlight -= count
	p.inFlight[h.flow.rank] -= count
	p.observed.completedWork += count * h.flow.holdRatio
	h.count -= count
	if h.count > 0 {
		p.holders[eventID] = h
	} else {
		delete(p.holders, eventID)
	}
}

// integrateLocked brings the slot time up to now. Call it before the number in flight changes.
func (p *Pool) integrateLocked(now algorithm.Micros) {
	if now > p.integratedAt {
		p.observed.SlotTime += p.sumInFlight(rankCount) * toSeconds(now-p.integratedAt)
		p.integratedAt = now
	}
}

// advanceLocked expires leases, and updates the estimates and the allocation when that is due.
func (p *Pool) advanceLocked(now algorithm.Micros) {
	p.integrateLocked(now)
	p.expireLeasesIfDueLocked(now)
	if now-p.updatedAt < updateInterval {
		return
	}
	elapsed := toSeconds(now - p.updatedAt)
	p.updatedAt = now
	if p.isInOutageLocked(now) {
		p.flows.smoothLocalDemand(p.estimate.computeDemandWeight(elapsed/outageSmoothing), elapsed)
		p.extrapolateDemandLocked()
	} else {
		p.flows.smoothLocalDemand(p.estimate.computeDemandWeight(elapsed), elapsed)
		p.exchange.remoteRatio = -1
	}
	if !p.config.IsShared {
		p.observeFleetLocked(&p.observed, elapsed, true)
		p.observed = observations{}
	}
	if toSeconds(now-p.ditheredAt) >= p.estimate.holdTime {
		p.ditheredAt = now
		p.dither = p.random.Float64()
	}
	p.allocateLocked()
}

func (p *Pool) expireLeasesIfDueLocked(now algorithm.Micros) {
	if now < p.nextExpiry {
		return
	}
	p.integrateLocked(now)
	p.nextExpiry = math.MaxInt64
	for eventID, h := range p.holders {
		if expiry := h.acquiredAt + p.config.Lease; expiry <= now {
			p.freeLocked(eventID, h, h.count)
		} else {
			// Leases that end close together share one scan.
			p.nextExpiry = min(p.nextExpiry, max(expiry, now+min(updateInterval, p.config.Lease/100)))
		}
	}
}

// observeFleetLocked takes what the whole fleet has observed in the last elapsed seconds.
func (p *Pool) observeFleetLocked(observed *observations, elapsed float64, isLeader bool) {
	p.estimate.update(observed, elapsed)
	if !isLeader || !p.config.IsAdaptive {
		p.controller = nil
		return
	}
	if p.controller == nil {
		p.controller = adaptive.New(p.getControllerConfig(), p.limit)
	}
	p.controller.Observe(&observed.Window, elapsed)
	p.limit = p.controller.GetLimit()
}
