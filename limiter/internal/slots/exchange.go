package slots

import (
	"math"

	"github.com/weir-limiter/weir/limiter/internal/adaptive"
	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/hashtable"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

// The store adds each entry of a demand table to a sum that decays, and keeps the Weight that was written last. A pool
// uses the first to add up the fleet's observations: the growth of a sum between two replies is what the fleet observed
// meanwhile. It uses the second for two registers, the leader and its limit.

// The IDs in the demand table. They are part of the format in the store.
const (
	leaderID = iota
	limitID
	heartbeatID
	admittedWorkID
	completedWorkID
	firstRankID
	firstWindowID = firstRankID + rankCount
	firstFlowID   = 1 << 10
)

const (
	// tableDecay is long enough that an observation loses under 1% between two replies. The table expires after six.
	tableDecay = 10 * algorithm.Second
	// tableScale keeps a latency of a millisecond, squared, above the store's MinDemand.
	tableScale = 1e6
	// registerDemand keeps a register among the largest entries, which the store never drops.
	registerDemand = 1e15
	// leaderTimeout is how long a leader may miss its reports, which is ten of them, before another worker replaces it.
	leaderTimeout = algorithm.Second
	// maxReportGap is the longest time that one report or reply may cover. It allows for a round trip of 600 ms.
	maxReportGap = 7 * storeproto.SyncInterval
	// maxOutageImbalance is how many times less than an equal part of the demand a worker's part may be and still be kept
	// in an outage. A smaller part is measured from too few requests.
	maxOutageImbalance = 20
	// outageSmoothing multiplies the time constant of demand in an outage, when one worker's requests stand for all.
	outageSmoothing = 4
	// reportLinger is how long a worker reports after its last request, so that its view stays fresh between requests.
	reportLinger = 5 * algorithm.Second
	// tableKeyMask separates the table from the one that the same counter has for its overload controller.
	tableKeyMask = 0x736c6f7473
)

// exchangeState is a pool's side of its demand table.
type exchangeState struct {
	isRegistered, isLeader bool
	// sums is the table of the last reply, which the store wrote at storeTime.
	sums, spare map[uint64]float64
	storeTime   algorithm.Micros
	// sent has the entries of the report that is in flight.
	sent map[uint64]float64
	// reportedAt is the time of the last report, and leaderSeenAt that of the last reply that had a leader's heartbeat.
	reportedAt, leaderSeenAt algorithm.Micros
	// repliedAt is the time of the last reply. Without recent ones, remoteRatio is the other workers' demand over this
	// worker's at that time, and otherwise it is negative.
	repliedAt   algorithm.Micros
	remoteRatio float64
	// needsClaim makes the next report write this worker to the leader register.
	needsClaim bool
}

// markUsedLocked makes sure that the pool reports.
func (p *Pool) markUsedLocked(now algorithm.Micros) {
	p.usedAt = now
	if p.config.IsShared && !p.exchange.isRegistered {
		p.exchange.isRegistered = true
		p.exchange.reportedAt = now
		p.exchange.repliedAt = now
		p.set.config.StartExchanges(p)
	}
}

// isInOutageLocked reports whether replies have stopped.
func (p *Pool) isInOutageLocked(now algorithm.Micros) bool {
	return p.exchange.isRegistered && now-p.exchange.repliedAt > maxReportGap
}

// extrapolateDemandLocked assumes that the other workers' demand follows this worker's, which therefore keeps the part
// of the limit that it had before the outage. A worker that had no demand takes an equal part.
func (p *Pool) extrapolateDemandLocked() {
	s := &p.exchange
	if s.remoteRatio < 0 {
		total := p.flows.sumDemand()
		s.remoteRatio = p.getWorkerCount() - 1
		if total.remote > 0 && total.remote < maxOutageImbalance*s.remoteRatio*total.local {
			s.remoteRatio = total.remote / total.local
		}
	}
	p.flows.forEachDemand(func(_ uint64, d *demand) { d.remote = d.local * s.remoteRatio })
}

func (p *Pool) getWorkerCount() float64 {
	if !p.config.IsShared {
		return 1
	}
	return float64(max(p.set.config.GetWorkerCount(), 1))
}

// GetTableID returns the ID of the pool's demand table.
func (p *Pool) GetTableID() hashtable.ID {
	return hashtable.ID{Key: p.id.Key ^ tableKeyMask, HashTag: p.id.HashTag}
}

// TakeReport fills in request with what the worker has observed. It reports false once the pool is idle.
func (p *Pool) TakeReport(request *storeproto.Counter, now algorithm.Micros) (isActive bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := &p.exchange
	p.advanceLocked(now)
	if !p.config.IsShared || now-p.usedAt > reportLinger && len(p.holders) == 0 {
		s.isRegistered = false
		return false
	}
	*request = storeproto.Counter{
		ID: p.GetTableID(), DemandTableDecay: tableDecay,
		Limit: algorithm.Limit{Kind: algorithm.Concurrency, Amount: 1, Capacity: 1, Window: tableDecay},
	}
	s.sent = resetMap(s.sent)
	// The backlog of an outage would look like a burst.
	isBacklog := now-s.reportedAt > maxReportGap
	s.reportedAt = now
	add := func(id uint64, amount, weight float64) {
		if amount > 0 && !isBacklog {
			s.sent[id] = amount
			request.DemandTable = append(request.DemandTable, storeproto.DemandEntry{ID: id, Demand: amount * tableScale, Weight: weight})
		}
	}
	p.observed.forEachField(func(id uint64, field *float64) { add(id, *field, 0) })
	p.observed = observations{}
	for rank := range p.flows.totals {
		add(firstRankID+uint64(rank), p.flows.totals[rank].unreported, 0)
	}
	for id, f := range p.flows.byID {
		if f.isTracked || len(request.DemandTable) < storeproto.MaxDemandEntries {
			add(id, f.unreported, f.weight)
		}
	}
	p.flows.forEachDemand(func(_ uint64, d *demand) { d.unreported = 0 })

	if s.needsClaim {
		request.DemandTable = append(request.DemandTable, storeproto.DemandEntry{ID: leaderID, Demand: registerDemand, Weight: p.set.getLeaderTag()})
	}
	if s.isLeader && !isBacklog {
		add(heartbeatID, 1, 0)
		request.DemandTable = append(request.DemandTable, storeproto.DemandEntry{ID: limitID, Demand: registerDemand, Weight: p.limit})
	}
	return true
}

func (o *observations) forEachField(visit func(id uint64, field *float64)) {
	visit(admittedWorkID, &o.admittedWork)
	visit(completedWorkID, &o.completedWork)
	for i, field := range o.ListFields() {
		visit(firstWindowID+uint64(i), field)
	}
}

// The fields of a window must not reach the IDs of the flows.
const _ = uint(firstFlowID - firstWindowID - adaptive.FieldCount)

func resetMap(m map[uint64]float64) map[uint64]float64 {
	if m == nil {
		return map[uint64]float64{}
	}
	clear(m)
	return m
}

// ApplyReply takes the table that the store returned for the last report.
func (p *Pool) ApplyReply(reply *storeproto.Counter, now algorithm.Micros) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := &p.exchange
	previous, gap := s.sums, reply.Now-s.storeTime
	s.sums = resetMap(s.spare)
	s.spare = previous
	var leader, limit storeproto.DemandEntry
	for _, entry := range reply.DemandTable {
		s.sums[entry.ID] = entry.Demand / tableScale
		switch {
		case entry.ID == leaderID:
			leader = entry
		case entry.ID == limitID:
			limit = entry
		case entry.ID >= firstFlowID:
			p.flows.findOrInsert(entry.ID, entry.Weight)
		}
	}
	s.storeTime = reply.Now
	s.repliedAt = now
	decayFactor := math.Exp(-float64(gap) / float64(tableDecay))
	getGrowth := func(id uint64) float64 {
		// Less than this is rounding error.
		if growth := s.sums[id] - previous[id]*decayFactor; growth > s.sums[id]*1e-9 {
			return growth
		}
		return 0
	}
	isContinuous := previous != nil && gap > 0 && gap <= maxReportGap
	if !isContinuous || getGrowth(heartbeatID) > 0 {
		s.leaderSeenAt = now
	}
	p.applyRegistersLocked(leader, limit, now)
	if !isContinuous {
		return
	}

	elapsed := toSeconds(gap)
	weight := p.estimate.computeDemandWeight(elapsed)
	p.flows.forEachDemand(func(id uint64, d *demand) {
		remoteWork := getGrowth(id) - s.sent[id]
		if remoteWork < minFlowRequests*minFlowRequests {
			remoteWork = 0
		}
		d.remote += weight * (remoteWork/elapsed - d.remote)
		if d.remote*p.estimate.getDemandTime() < minFlowRequests*minFlowRequests {
			d.remote = 0
		}
	})
	var observed observations
	observed.forEachField(func(id uint64, field *float64) { *field = getGrowth(id) })
	if s.isLeader && observed.SlotTime > 0 {
		p.usedAt = now // a leader keeps reporting for the others, and so keeps its baseline
	}
	p.observeFleetLocked(&observed, elapsed, s.isLeader)
}

// applyRegistersLocked follows the leader's limit, or claims the lead. Of simultaneous claims the last wins.
func (p *Pool) applyRegistersLocked(leader, limit storeproto.DemandEntry, now algorithm.Micros) {
	s := &p.exchange
	if !p.config.IsAdaptive {
		return
	}
	s.isLeader = leader.Weight == p.set.getLeaderTag()
	if s.isLeader {
		s.needsClaim = leader.Demand < registerDemand/2 // it has decayed
		return
	}
	s.needsClaim = leader.Weight == 0 || now-s.leaderSeenAt > leaderTimeout
	if limit.Weight > 0 {
		p.limit = min(max(limit.Weight, p.config.Min), p.config.Max)
	}
}
