package slots

import (
	"cmp"
	"slices"
)

const (
	// maxFlows bounds the tenants whose demand a pool measures, at about 200 bytes each.
	maxFlows = 1024
	// maxTrackedFlows is how many tenants have a share of their own. They fit in the store's demand table beside the
	// other entries. The others are the lightest, and share one flow per priority.
	maxTrackedFlows = 48
	// minFlowRequests is the demand, in requests per time constant, below which a tenant's flow is dropped.
	minFlowRequests = 0.1
	// minTrackedRequests is that demand from which a tenant is tracked. A tenant that is seen once never is.
	minTrackedRequests = 1.5
)

// demand is a rate of work: requests per second, each counted by its relative hold time.
type demand struct {
	// recent is the work since the last update, and unreported that since the last report.
	recent, unreported float64
	// local is this worker's smoothed rate, and remote that of the others.
	local, remote float64
}

func (d *demand) add(work float64) {
	d.recent += work
	d.unreported += work
}

func (d *demand) getFleetRate() float64 { return d.local + d.remote }

// flow is one tenant at one priority, or all the untracked tenants of a priority.
type flow struct {
	demand
	id     uint64
	rank   int
	weight float64
	// holdRatio is its requests' hold time over the pool's mean, so that shares divide slots and not requests.
	holdRatio float64
	inFlight  float64
	isTracked bool
	// name is that of the tenant, if this worker has served it.
	name    string
	hasName bool

	// The rest is its allocation. isLimited says that the fleet's demand exceeds its part. target is then the mean
	// number in flight that is due at this worker. slots is the most that may be, where a fraction is a probability.
	isLimited           bool
	part, target, slots float64
	// overdraft is how far the random peaks of a flow may exceed the limit, while other flows yield to it.
	overdraft float64
	// reserve is what a limited flow leaves free of a fixed limit, whatever the random peaks of its workers.
	reserve float64
	refusal Refusal
}

// flowTable is the flows of a pool.
type flowTable struct {
	// totals has the demand of each priority, and untracked the flow for what its tracked tenants leave of that.
	totals    [rankCount]demand
	untracked [rankCount]flow
	byID      map[uint64]*flow
	tracked   []*flow
}

func (t *flowTable) initialize() {
	for rank := range t.untracked {
		t.untracked[rank] = flow{rank: rank, weight: 1, holdRatio: 1}
	}
}

// computeFlowID returns an ID for the demand table. It is at least firstFlowID, and below 2^53.
func computeFlowID(request *Request) uint64 {
	return (request.Tenant>>14|firstFlowID)*rankCount + uint64(request.Rank)
}

// findAdmitting returns the flow whose slots request takes.
func (t *flowTable) findAdmitting(request *Request) *flow {
	if f := t.byID[computeFlowID(request)]; f != nil && f.isTracked {
		return f
	}
	return &t.untracked[request.Rank]
}

// findOrInsert returns nil if id is new and the table is full.
func (t *flowTable) findOrInsert(id uint64, weight float64) *flow {
	f := t.byID[id]
	if f == nil && len(t.byID) < maxFlows {
		if t.byID == nil {
			t.byID = map[uint64]*flow{}
		}
		f = &flow{id: id, rank: int(id % rankCount), weight: weight, holdRatio: 1}
		t.byID[id] = f
	}
	return f
}

// recordDemand reports whether the request's tenant has a flow without a name.
func (t *flowTable) recordDemand(request *Request) (needsName bool) {
	work := request.Count * t.findAdmitting(request).holdRatio
	t.totals[request.Rank].add(work)
	if request.Tenant == 0 {
		return false
	}
	f := t.findOrInsert(computeFlowID(request), request.Weight)
	if f == nil {
		return false
	}
	f.weight = request.Weight
	f.add(work)
	return f.isTracked && !f.hasName
}

func (t *flowTable) sumDemand() (total demand) {
	for _, d := range t.totals {
		total.local += d.local
		total.remote += d.remote
	}
	return total
}

func (t *flowTable) forEachDemand(visit func(id uint64, d *demand)) {
	for rank := range t.totals {
		visit(firstRankID+uint64(rank), &t.totals[rank])
	}
	for id, f := range t.byID {
		visit(id, &f.demand)
	}
}

// smoothLocalDemand gives the work of the last elapsed seconds the given weight in each local rate.
func (t *flowTable) smoothLocalDemand(weight, elapsed float64) {
	t.forEachDemand(func(_ uint64, d *demand) {
		d.local += weight * (d.recent/elapsed - d.local)
		d.recent = 0
	})
}

// selectTracked picks the heaviest tenants, drops idle ones, and leaves the rest of the demand to the untracked flows.
func (t *flowTable) selectTracked(timeConstant float64) {
	t.tracked = t.tracked[:0]
	isCrowded := len(t.byID) == maxFlows
	for id, f := range t.byID {
		requestCount := f.getFleetRate() * timeConstant / f.holdRatio
		f.isTracked = false
		switch {
		case requestCount >= minTrackedRequests || f.inFlight > 0:
			t.tracked = append(t.tracked, f)
		case requestCount < minFlowRequests || isCrowded:
			delete(t.byID, id)
		}
	}
	slices.SortFunc(t.tracked, func(a, b *flow) int {
		return cmp.Or(cmp.Compare(b.getFleetRate(), a.getFleetRate()), cmp.Compare(a.id, b.id))
	})
	t.tracked = t.tracked[:min(len(t.tracked), maxTrackedFlows)]

	for rank := range t.untracked {
		t.untracked[rank].demand = t.totals[rank]
	}
	// An untracked tenant has at most this rate, which gives a lower bound on their number.
	maxUntrackedRate := minTrackedRequests / timeConstant
	for _, f := range t.tracked {
		f.isTracked = true
		rest := &t.untracked[f.rank]
		rest.local = max(rest.local-f.local, 0)
		rest.remote = max(rest.remote-f.remote, 0)
	}
	if len(t.tracked) == maxTrackedFlows {
		maxUntrackedRate = max(maxUntrackedRate, t.tracked[maxTrackedFlows-1].getFleetRate())
	}
	for rank := range t.untracked {
		t.untracked[rank].weight = max(t.untracked[rank].getFleetRate()/maxUntrackedRate, 1)
	}
}

// appendRank appends the flows that admit the requests of rank.
func (t *flowTable) appendRank(flows []*flow, rank int) []*flow {
	for _, f := range t.tracked {
		if f.rank == rank {
			flows = append(flows, f)
		}
	}
	return append(flows, &t.untracked[rank])
}

func (t *flowTable) sumUnlimitedInFlight(rank int) (sum float64) {
	var buffer [maxTrackedFlows + 1]*flow
	for _, f := range t.appendRank(buffer[:0], rank) {
		if !f.isLimited {
			sum += f.inFlight
		}
	}
	return sum
}
