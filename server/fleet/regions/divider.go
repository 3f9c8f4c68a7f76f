// Package regions divides worldwide limits between regions according to their demand. Every server reads the
// same demand from the event log, so all compute the same fractions without coordination.
package regions

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/server/fleet/eventlog"
	"github.com/weir-limiter/weir/server/fleet/ruleset"
)

const (
	// maxDividedCounters bounds a message to workers, to about 200 kB.
	maxDividedCounters = 5000
	// maxTrackedCounters bounds memory, to about 10 MB per region.
	maxTrackedCounters = 100_000
	// warmUpDuration is how long a new server sends no empty set of fractions, so that workers keep theirs. It
	// exceeds the workers' longest reconnection delay plus demandTTLSeconds.
	warmUpDuration = 10 * time.Second
	// divisionInterval is the longest time between divisions, since demand expires without any report.
	divisionInterval = time.Second
)

// Divider tracks each region's demand and computes its fractions. It is safe for concurrent use.
type Divider struct {
	rules         *ruleset.Publisher
	startedAt     time.Time
	isMultiRegion atomic.Bool
	// messages maps a region to its encoded fractions. The map is immutable.
	messages atomic.Pointer[map[string]*[]byte]

	mu sync.Mutex
	// demands has one entry per region for each counter.
	demands           map[uint64][]eventlog.Demand
	hasNewDemand      bool
	dividedAt         time.Time
	fractionsByRegion map[string]map[uint64]float64
}

// NewDivider returns a divider without demand, whose warm-up starts at now.
func NewDivider(rules *ruleset.Publisher, now time.Time) *Divider {
	d := &Divider{rules: rules, startedAt: now, demands: map[uint64][]eventlog.Demand{}}
	d.messages.Store(&map[string]*[]byte{})
	return d
}

// IsMultiRegion reports whether workers of several regions have been seen. Until then nothing is divided.
func (d *Divider) IsMultiRegion() bool { return d.isMultiRegion.Load() }

// GetMessage returns the encoded fractions of region, or nil. The pointer changes only when the fractions do.
func (d *Divider) GetMessage(region string) *[]byte { return (*d.messages.Load())[region] }

// GetRegionFraction returns region's fraction of a counter's limit, which is 1 if the counter is not divided.
func (d *Divider) GetRegionFraction(region string, counter uint64) float64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return cmp.Or(d.fractionsByRegion[region][counter], 1)
}

// AddDemands records demand from the log.
func (d *Divider) AddDemands(demands []eventlog.Demand) {
	if len(demands) == 0 {
		return
	}
	d.isMultiRegion.Store(true)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.hasNewDemand = true
	for _, demand := range demands {
		tracked := d.demands[demand.Counter]
		index := slices.IndexFunc(tracked, func(other eventlog.Demand) bool { return other.Region == demand.Region })
		if index >= 0 {
			tracked[index] = demand.Merge(tracked[index])
		} else if tracked != nil || len(d.demands) < maxTrackedCounters {
			d.demands[demand.Counter] = append(tracked, demand)
		}
	}
}

// Divide recomputes the fractions if there is new demand or divisionInterval has elapsed, and reports whether a
// message changed. listRegions returns the distinct regions that have a connected worker.
func (d *Divider) Divide(now time.Time, listRegions func() []string) (changed bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.hasNewDemand && now.Sub(d.dividedAt) < divisionInterval {
		return false
	}
	d.hasNewDemand = false
	d.dividedAt = now
	connectedRegions := listRegions()
	if len(connectedRegions) > 1 {
		d.isMultiRegion.Store(true)
	}
	d.expireDemandsLocked(now, connectedRegions)
	fractionsByRegion := map[string]map[uint64]float64{}
	for _, region := range connectedRegions {
		fractionsByRegion[region] = map[uint64]float64{}
	}
	for _, counter := range d.selectCountersLocked() {
		for region, fraction := range divideCounter(d.demands[counter], connectedRegions) {
			if fractions := fractionsByRegion[region]; fractions != nil {
				fractions[counter] = fraction
			}
		}
	}
	d.fractionsByRegion = fractionsByRegion
	return d.updateMessagesLocked(fractionsByRegion, now.Sub(d.startedAt) < warmUpDuration)
}

// expireDemandsLocked zeroes expired demand, and removes idle rates and windows that have ended.
func (d *Divider) expireDemandsLocked(now time.Time, connectedRegions []string) {
	findPeriod := newPeriodCache(d.rules.Current(), now)
	for counter, demands := range d.demands {
		retained := demands[:0]
		for _, demand := range demands {
			if isExpired(demand, now.Unix(), slices.Contains(connectedRegions, demand.Region)) {
				demand.Demand = 0
			}
			isActiveRate := demand.WindowEnd == 0 && demand.Demand > 0
			isCurrentWindow := demand.WindowEnd != 0 && demand.WindowEnd == findPeriod(demand.Rule, demand.AnchorDay).End
			if isActiveRate || isCurrentWindow {
				retained = append(retained, demand)
			}
		}
		if len(retained) == 0 {
			delete(d.demands, counter)
		} else {
			d.demands[counter] = retained
		}
	}
}

// selectCountersLocked returns up to maxDividedCounters counters, those with the highest urgency.
func (d *Divider) selectCountersLocked() []uint64 {
	urgencies := make(map[uint64]float64, len(d.demands))
	for counter, demands := range d.demands {
		if urgency := computeUrgency(demands); urgency > 0 {
			urgencies[counter] = urgency
		}
	}
	counters := slices.Collect(maps.Keys(urgencies))
	if len(counters) <= maxDividedCounters {
		return counters
	}
	slices.SortFunc(counters, func(a, b uint64) int { return cmp.Or(cmp.Compare(urgencies[b], urgencies[a]), cmp.Compare(a, b)) })
	return counters[:maxDividedCounters]
}

func (d *Divider) updateMessagesLocked(fractionsByRegion map[string]map[uint64]float64, isWarmingUp bool) (changed bool) {
	messages := map[string]*[]byte{}
	for region, fractions := range fractionsByRegion {
		previous := d.GetMessage(region)
		message, err := json.Marshal(protocol.ServerMessage{RegionShares: fractions})
		switch {
		case err != nil || previous != nil && bytes.Equal(*previous, message):
			messages[region] = previous
		case !isWarmingUp || len(fractions) > 0 || previous != nil:
			messages[region] = &message
			changed = true
		}
	}
	d.messages.Store(&messages)
	return changed
}
