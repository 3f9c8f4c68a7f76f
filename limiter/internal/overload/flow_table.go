package overload

import (
	"cmp"
	"math"
	"slices"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

// maxFlows bounds a controller's memory to about 600 kB. A tenant that is not tracked counts as within its share.
const maxFlows = 4096

// flow is one tenant at one priority.
type flow struct {
	demand
	id     uint64
	weight float64
	// tokens is the cost that the tenant may still send within its share, as of refilledAt.
	tokens     float64
	refilledAt algorithm.Micros
	name       [64]byte
	nameLength uint8
}

func (f *flow) rank() int { return int(f.id % rankCount) }

// computeFlowID returns an ID for the demand table. It is above the IDs of the classes, and below 2^53.
func computeFlowID(request *Request) uint64 {
	return (request.Tenant>>14|classCount)*rankCount + uint64(request.Rank)
}

// flowTable holds the tracked flows. A pointer to one is valid until the next insertion or pruning.
type flowTable struct {
	entries   []flow
	indexByID map[uint64]int32
	scratch   []*flow
}

func (t *flowTable) find(request *Request) *flow {
	if request.Tenant == 0 {
		return nil
	}
	if index, found := t.indexByID[computeFlowID(request)]; found {
		return &t.entries[index]
	}
	return nil
}

// findOrInsert returns nil if id is new and the table is full. A new flow starts with a full bucket.
func (t *flowTable) findOrInsert(id uint64, weight float64, now algorithm.Micros) *flow {
	if index, found := t.indexByID[id]; found {
		return &t.entries[index]
	}
	if len(t.entries) == maxFlows {
		return nil
	}
	if t.indexByID == nil {
		t.indexByID = map[uint64]int32{}
	}
	t.indexByID[id] = int32(len(t.entries))
	t.entries = append(t.entries, flow{id: id, weight: weight, tokens: math.Inf(1), refilledAt: now})
	return &t.entries[len(t.entries)-1]
}

// prune drops the flows whose demand has decayed. If the table is still three quarters full, it keeps only the
// heaviest maxFlows/2, so that a new heavy tenant always finds a free entry.
func (t *flowTable) prune() {
	countBefore := len(t.entries)
	t.entries = slices.DeleteFunc(t.entries, func(f flow) bool { return f.fleet() < storeproto.MinDemand })
	if len(t.entries) > maxFlows*3/4 {
		slices.SortFunc(t.entries, func(a, b flow) int { return cmp.Compare(b.fleet(), a.fleet()) })
		t.entries = t.entries[:maxFlows/2]
	}
	if len(t.entries) == countBefore {
		return
	}
	clear(t.indexByID)
	for i := range t.entries {
		t.indexByID[t.entries[i].id] = int32(i)
	}
}

// filter returns the flows that satisfy include. The slice is valid until the next call.
func (t *flowTable) filter(include func(*flow) bool) []*flow {
	t.scratch = t.scratch[:0]
	for i := range t.entries {
		if include(&t.entries[i]) {
			t.scratch = append(t.scratch, &t.entries[i])
		}
	}
	return t.scratch
}

// selectLargest sorts flows by descending key, and returns the first maxCount.
func selectLargest(flows []*flow, maxCount int, key func(*flow) float64) []*flow {
	slices.SortFunc(flows, func(a, b *flow) int { return cmp.Compare(key(b), key(a)) })
	return flows[:min(maxCount, len(flows))]
}
