// Package traffic answers queries about the fleet's decisions: totals, time series, top lists and the decision
// stream. The last few minutes come from memory at a resolution of one second, and older times from the
// database in coarser tiers.
package traffic

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/server/fleet/eventlog"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

const (
	// sparklineStep gives the live range 60 points.
	sparklineStep = 5
	// memoryMargin keeps a live query out of the database although its start is widened to a step.
	memoryMargin = 15 * time.Second
)

// History holds the fleet's decisions. It is safe for concurrent use.
type History struct {
	store  *store.Store
	recent recentTraffic
	// loaded is closed once the log has been replayed. Queries wait for it.
	loaded chan struct{}
}

// NewHistory returns a history whose queries block until [History.FinishLoading] succeeds.
func NewHistory(db *store.Store) *History {
	h := &History{store: db, loaded: make(chan struct{})}
	h.recent.reset()
	return h
}

// Add records activity from the log. isLate reports that queries need a rollup before they include all of it.
func (h *History) Add(activity *eventlog.Activity, now time.Time) (isLate bool) {
	return h.recent.add(activity, now)
}

// Reset discards the traffic in memory, before the log of a restored database is replayed.
func (h *History) Reset() { h.recent.reset() }

// FinishLoading unblocks queries. Call it after the log has been replayed, until it succeeds once.
func (h *History) FinishLoading(ctx context.Context) error {
	replayStart := time.Now().Add(-eventlog.Retention)
	monthStart := newGrid(replayStart, model.Month, 1).start
	end := floorToStep(replayStart.Unix(), minuteStep) + minuteStep
	for _, span := range coverRange(monthStart, end, tiers) {
		err := h.store.ScanFleetCounts(ctx, span, []string{protocol.AllDecisions}, func(store.CountKey, int64) { h.recent.markDiscarded(replayStart) })
		if err != nil {
			return err
		}
	}
	close(h.loaded)
	return nil
}

// WaitUntilLoaded returns once [History.FinishLoading] has succeeded, or ctx is done.
func (h *History) WaitUntilLoaded(ctx context.Context) error {
	select {
	case <-h.loaded:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// SavePeaksAndPrune stores the peaks of the minutes that have changed, and frees expired traffic in memory.
func (h *History) SavePeaksAndPrune(ctx context.Context) error {
	peaks := h.recent.takeChangedPeaks()
	h.recent.prune(time.Now().Add(-eventlog.Retention).Unix())
	err := h.store.RaiseFleetPeaks(ctx, peaks)
	if err != nil {
		h.recent.markPeaksChanged(peaks)
	}
	return err
}

// findMemoryStart returns the minute from which queries read memory instead of the database.
func findMemoryStart(now time.Time) int64 {
	return floorToStep(now.Add(-model.Live-memoryMargin).Unix(), minuteStep)
}

// scanCounts calls visit for the counts of series from the time since, or for the totals of all series if series
// is nil. It reads the database only from the available tiers.
func (h *History) scanCounts(ctx context.Context, now time.Time, since int64, available []tier, series []string, visit func(protocol.Count)) error {
	return h.scanCountsBetween(ctx, now, since, math.MaxInt64, available, series, visit)
}

// scanCountsBetween is scanCounts for the counts before the time until.
func (h *History) scanCountsBetween(ctx context.Context, now time.Time, since, until int64, available []tier, series []string, visit func(protocol.Count)) error {
	if err := h.WaitUntilLoaded(ctx); err != nil {
		return err
	}
	visitRow := func(key store.CountKey, n int64) {
		visit(protocol.Count{At: key.At, Series: key.Series, Class: protocol.Class(key.Class), N: n})
	}
	memoryStart := findMemoryStart(now)
	for _, span := range coverRange(since, min(until, memoryStart), available) {
		var err error
		if series == nil {
			err = h.store.ScanFleetTotals(ctx, span, visitRow)
		} else {
			err = h.store.ScanFleetCounts(ctx, span, series, visitRow)
		}
		if err != nil {
			return err
		}
	}
	if series == nil {
		h.recent.scanTotals(max(since, memoryStart), until, visit)
	} else {
		h.recent.scanCounts(series, max(since, memoryStart), func(c protocol.Count) {
			if c.At < until {
				visit(c)
			}
		})
	}
	return nil
}

// HasTraffic reports whether any decision was made in the last month.
func (h *History) HasTraffic(ctx context.Context) (found bool, err error) {
	series := []string{protocol.AllDecisions}
	markFound := func(protocol.Count) { found = true }
	h.recent.scanCounts(series, 0, markFound)
	if found {
		return true, nil
	}
	now := time.Now()
	err = h.scanCounts(ctx, now, findRangeStart(now, model.Month), tiers, series, markFound)
	return found, err
}

// findRangeStart returns the start of the range last, widened to a bucket boundary.
func findRangeStart(now time.Time, last time.Duration) int64 {
	return floorToStep(now.Add(-min(last, model.Month)).Unix(), selectStep(last, 1))
}

// GetStats counts the decisions of the range last, widened to a bucket boundary. It leaves Shares empty.
func (h *History) GetStats(ctx context.Context, last time.Duration) (model.Stats, error) {
	now := time.Now()
	from := findRangeStart(now, last)
	stats := model.Stats{From: time.Unix(from, 0).UTC(), To: now.UTC(), Breakdown: newBreakdown()}
	err := h.scanCounts(ctx, now, from, tiers, nil, func(c protocol.Count) { addToBreakdown(&stats.Breakdown, c, protocol.AllDecisions) })
	return stats, err
}

// CountByRule returns each rule's decisions from the time since, which must be within the live range.
func (h *History) CountByRule(since time.Time) map[string]model.Counts {
	breakdown := newBreakdown()
	h.recent.scanTotals(since.Unix(), math.MaxInt64, func(c protocol.Count) { addToBreakdown(&breakdown, c, protocol.AllDecisions) })
	return breakdown.ByRule
}

func getSeriesName(ruleID string) string {
	return protocol.StorableName(cmp.Or(ruleID, protocol.AllDecisions))
}

// GetSeries returns the traffic of one rule, or of all if ruleID is empty. Beyond the live range, its last point
// is incomplete.
func (h *History) GetSeries(ctx context.Context, last time.Duration, ruleID string) (model.Series, error) {
	now := time.Now()
	return h.readSeries(ctx, now, newGrid(now, last, 1), math.MaxInt64, tiers[:findTier(last)+1], ruleID)
}

// readSeries returns the points of g. Their total includes the later counts before the time until.
func (h *History) readSeries(ctx context.Context, now time.Time, g grid, until int64, available []tier, ruleID string) (model.Series, error) {
	names := []string{getSeriesName(ruleID)}
	if ruleID == "" {
		names = append(names, protocol.LatencySeries)
	}
	totalIndex := g.pointCount
	points := make([]model.Point, g.pointCount+1)
	latencies := make([]protocol.LatencyHistogram, g.pointCount+1)
	addAt := func(index int, c protocol.Count) {
		if c.Series == protocol.LatencySeries {
			latencies[index][c.Class%protocol.LatencyBuckets] += c.N
		} else {
			addToPoint(&points[index], c)
		}
	}
	err := h.scanCountsBetween(ctx, now, g.start, until, available, names, func(c protocol.Count) {
		addAt(totalIndex, c)
		if index, isInside := g.findIndex(c.At); isInside {
			addAt(index, c)
		}
	})
	for i := range points {
		points[i].At = time.Unix(g.start+int64(i%g.pointCount)*g.step, 0).UTC()
		points[i].P50 = latencies[i].Quantile(0.5)
		points[i].P99 = latencies[i].Quantile(0.99)
	}
	series := model.Series{Step: time.Duration(g.step) * time.Second, Points: points[:totalIndex], Total: points[totalIndex], HasPeaks: g.step == minuteStep}
	if err == nil && series.HasPeaks {
		err = h.fillPeaks(ctx, &series, names[0], g)
	}
	return series, err
}

func (h *History) fillPeaks(ctx context.Context, series *model.Series, name string, g grid) error {
	raisePeak := func(at int64, peak model.Peak) {
		if index, isInside := g.findIndex(at); isInside {
			series.Points[index].Peak = mergePeaks(series.Points[index].Peak, peak)
			series.Total.Peak = mergePeaks(series.Total.Peak, peak)
		}
	}
	// The mean is a lower bound for a minute whose peak was not stored before a server was killed.
	for _, point := range series.Points {
		raisePeak(point.At.Unix(), computeRate(point.Counts, g.step))
	}
	for minute, peak := range h.recent.computePeaks(name) {
		raisePeak(minute, peak)
	}
	return h.store.ScanFleetPeaks(ctx, name, g.start, raisePeak)
}

// GetSparklines returns a short series for each of ruleIDs.
func (h *History) GetSparklines(ctx context.Context, last time.Duration, ruleIDs []string) (map[string][]model.Counts, error) {
	now := time.Now()
	g := newGrid(now, last, sparklineStep)
	lines := make(map[string][]model.Counts, len(ruleIDs))
	names := []string{}
	for _, id := range ruleIDs {
		if lines[id] == nil {
			lines[id] = make([]model.Counts, g.pointCount)
			names = append(names, id)
		}
	}
	err := h.scanCounts(ctx, now, g.start, tiers[:findTier(last)+1], names, func(c protocol.Count) {
		if index, isInside := g.findIndex(c.At); isInside {
			line := lines[c.Series]
			line[index] = addOutcome(line[index], c.Class.Outcome(), c.N)
		}
	})
	return lines, err
}

// GetTop returns up to limit entries per list, for one rule or for all if ruleID is empty. It covers the same
// time as the total of [History.GetSeries].
func (h *History) GetTop(ctx context.Context, last time.Duration, ruleID string, limit int) (model.Top, error) {
	if err := h.WaitUntilLoaded(ctx); err != nil {
		return model.Top{}, err
	}
	now := time.Now()
	series := getSeriesName(ruleID)
	since := newGrid(now, last, 1).start
	memoryStart := findMemoryStart(now)
	total := &topTable{}
	for _, span := range coverRange(since, memoryStart, tiers) {
		bodies, err := h.store.ListFleetTops(ctx, span, series)
		if err != nil {
			return model.Top{}, err
		}
		for _, body := range bodies {
			total.merge(decodeTable(body))
		}
	}
	h.recent.mergeTopsInto(total, series, max(since, memoryStart))
	return model.Top{
		Tenants: total.Lists[tenantList].listHeavyHitters(limit), Keys: total.Lists[keyList].listHeavyHitters(limit),
		Addresses: total.Lists[addressList].listHeavyHitters(limit), Subjects: total.Lists[subjectList].listHeavyHitters(limit),
	}, nil
}

// ListDecisions returns up to limit of the latest sampled decisions that match filter.
func (h *History) ListDecisions(filter model.Filter, limit int) model.DecisionList {
	return h.recent.listDecisions(&filter, limit)
}
