package overload

import (
	"math"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

const (
	// maxReportsPerInterval bounds the whole fleet's reports on one counter to 1,000 a second, because each one
	// rewrites the demand table in the store.
	maxReportsPerInterval = 100
	// minReportGap, in sync intervals, keeps a worker that syncs at every check from sending the table each time.
	minReportGap = 0.25
	// remoteSmoothing is the weight of the earlier readings of remote demand. Other workers report in batches, so a
	// single reading fluctuates.
	remoteSmoothing = 0.5
)

// IsReportDue reports whether the next batch should include [Controller.AppendDemandReport].
func (c *Controller) IsReportDue(workerCount float64, now algorithm.Micros) bool {
	return float64(now-c.reportedAt) >= float64(storeproto.SyncInterval)*max(workerCount/maxReportsPerInterval, minReportGap)
}

// AppendDemandReport appends the unreported demand to entries, and returns the time constant of its decay. The first
// report after outageEndedAt has only the demand that has not decayed, since the backlog would look like an overload.
func (c *Controller) AppendDemandReport(entries []storeproto.DemandEntry, outageEndedAt, now algorithm.Micros) ([]storeproto.DemandEntry, algorithm.Micros) {
	decayFactor := math.Exp(-float64(now-c.reportedAt) / float64(c.decay))
	followsOutage := c.reportedAt <= outageEndedAt
	c.reportedAt = now
	c.forEachDemand(func(d *demand) {
		d.reported *= decayFactor
		if followsOutage {
			d.unreported = min(d.unreported, max(d.local()-d.reported, 0))
		}
	})
	appendEntry := func(id uint64, d *demand, weight float64) {
		entries = append(entries, storeproto.DemandEntry{ID: id, Demand: d.unreported, Weight: weight})
		d.reported += d.unreported
	}
	for class := range c.classes {
		if d := &c.classes[class]; d.unreported > 0 {
			appendEntry(uint64(class), d, 0)
		}
	}
	flows := c.flows.filter(func(f *flow) bool { return f.unreported > 0 && f.local() > 0 })
	for _, f := range selectLargest(flows, storeproto.MaxDemandEntries/2, (*flow).local) {
		appendEntry(f.id, &f.demand, f.weight)
	}
	c.forEachDemand(func(d *demand) { d.unreported = 0 })
	return entries, c.decay
}

// ApplyFleetDemand takes the demand table that the store returned for the last report.
func (c *Controller) ApplyFleetDemand(entries []storeproto.DemandEntry, now algorithm.Micros) {
	c.syncedAt = now
	c.forEachDemand(func(d *demand) { d.remote *= remoteSmoothing })
	for _, entry := range entries {
		var d *demand
		if entry.ID < classCount {
			d = &c.classes[entry.ID]
		} else if f := c.flows.findOrInsert(entry.ID, entry.Weight, now); f != nil {
			d = &f.demand
		} else {
			continue
		}
		d.remote += (1 - remoteSmoothing) * max(entry.Demand-d.reported, 0)
	}
}
