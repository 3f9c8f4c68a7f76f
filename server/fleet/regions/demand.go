package regions

import (
	"context"
	"encoding/json"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/server/fleet/eventlog"
	"github.com/weir-limiter/weir/server/fleet/ruleset"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

const (
	// demandTTLSeconds is how long demand counts without a new report: one report interval plus the two seconds
	// that a change takes to reach the workers.
	demandTTLSeconds = 3
	// Workers report a slow counter only once it has spent slowReportFraction of its limit, so its demand counts
	// until it would have spent that much, up to maxDemandTTLSeconds.
	slowReportFraction  = 0.05
	maxDemandTTLSeconds = 600
	// partitionGraceSeconds is how long the demand of a region without connected workers counts. It outlasts a
	// restart of the servers. After it the region is assumed down, and the others get its share.
	partitionGraceSeconds = 60
	// minDividedWindowSeconds is the shortest fixed window that is divided by its remainder. A shorter one would
	// be mostly over before its fractions arrived, so it is divided as a rate.
	minDividedWindowSeconds = 10
	// windowStartSeconds is how long after a window starts a report may still describe the previous window.
	windowStartSeconds = 1
)

// isExpired reports whether d would have been reported again by now if the demand had continued.
func isExpired(d eventlog.Demand, now int64, isConnected bool) bool {
	age := now - d.At
	if age > maxDemandTTLSeconds {
		return true
	}
	isOverdue := age > demandTTLSeconds && float64(age)*d.Demand > slowReportFraction*d.Limit
	return isOverdue && (isConnected || age > partitionGraceSeconds)
}

// newPeriodCache returns a function that computes each rule's period at now only once.
func newPeriodCache(revision *ruleset.Revision, now time.Time) func(ruleID string, anchorDay int) ruleset.Period {
	type periodKey struct {
		ruleID    string
		anchorDay int
	}
	periods := map[periodKey]ruleset.Period{}
	return func(ruleID string, anchorDay int) ruleset.Period {
		key := periodKey{ruleID, anchorDay}
		period, isCached := periods[key]
		if !isCached {
			period = ruleset.FindPeriod(revision.FindRule(ruleID), now, anchorDay)
			periods[key] = period
		}
		return period
	}
}

// BuildDemands converts a worker's busy counters for the log. It returns nil until several regions have been seen.
func (d *Divider) BuildDemands(region string, counters []limiter.BusyCounter, now time.Time) (demands []eventlog.Demand) {
	if len(counters) == 0 || !d.IsMultiRegion() {
		return nil
	}
	findPeriod := newPeriodCache(d.rules.Current(), now)
	for _, counter := range counters[:min(len(counters), protocol.MaxBusyCounters)] {
		demand := eventlog.Demand{
			Counter: counter.Counter, Region: region, Rule: counter.Rule, At: now.Unix(),
			Demand: max(min(counter.Demand, protocol.MaxCost), 0), Rate: counter.Rate, Limit: counter.Limit, AnchorDay: counter.AnchorDay,
		}
		period := findPeriod(counter.Rule, counter.AnchorDay)
		if counter.Resets && period.End-period.Start >= minDividedWindowSeconds && counter.Limit > 0 {
			if demand.At-period.Start < windowStartSeconds {
				continue
			}
			demand.Used = max(min(counter.Used, counter.Limit), 0)
			demand.WindowEnd = period.End
		}
		demands = append(demands, demand)
	}
	return demands
}

// AggregateWindows is the [eventlog.Aggregator] that stores the demand of windows that outlast the log.
func AggregateWindows(activities []*eventlog.Activity, rollup *store.Rollup) {
	rollup.Windows = map[store.WindowKey]store.Window{}
	for _, activity := range activities {
		for _, demand := range activity.Demand {
			if demand.WindowEnd-demand.At <= int64(model.Live/time.Second) {
				continue
			}
			body, _ := json.Marshal(demand) // it was decoded from JSON, so its numbers are finite
			rollup.Windows[demand.Key()] = store.Window{EndsAt: demand.WindowEnd, Body: string(body)}
		}
	}
}

// LoadWindows adds the demand that [AggregateWindows] stored.
func (d *Divider) LoadWindows(ctx context.Context, db *store.Store) error {
	bodies, err := db.ListFleetWindows(ctx, time.Now().Unix(), maxTrackedCounters)
	if err != nil {
		return err
	}
	for _, body := range bodies {
		var demand eventlog.Demand
		if json.Unmarshal([]byte(body), &demand) == nil {
			d.AddDemands([]eventlog.Demand{demand})
		}
	}
	return nil
}
