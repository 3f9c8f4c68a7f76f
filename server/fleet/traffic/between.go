package traffic

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
)

// maxFixedRangePoints gives a chart at least three pixels per point.
const maxFixedRangePoints = 300

// fixedRange is the interval [from, to) in Unix seconds, and the tiers that still hold its start.
type fixedRange struct {
	from, to int64
	tiers    []tier
	// isLive is set if the range is in memory, with a resolution of one second.
	isLive bool
}

// newFixedRange clips [from, to) to the last month. A zero to means now, and a zero from [model.Live] before to.
func newFixedRange(now, from, to time.Time) (fixedRange, error) {
	to = cmp.Or(to, now)
	from = cmp.Or(from, to.Add(-model.Live))
	oldest := now.Add(-model.Month).Unix()
	switch {
	case !to.After(from):
		return fixedRange{}, rule.FieldErrorf("to", "must be later than from")
	case to.Unix() <= oldest:
		return fixedRange{}, rule.FieldErrorf("to", "counts are kept for 30 days: give a later time")
	}
	r := fixedRange{from: max(from.Unix(), oldest), to: min(to.Add(time.Second-1).Unix(), now.Unix()+1)}
	r.to = max(r.to, r.from+1)
	r.isLive = r.from >= findMemoryStart(now)
	r.tiers = tiers[slices.IndexFunc(tiers, func(t tier) bool { return r.from >= now.Add(-t.countRetention).Unix() }):]
	return r, nil
}

func (r *fixedRange) widenToStep(step int64) {
	r.from = floorToStep(r.from, step)
	r.to = floorToStep(r.to+step-1, step)
}

// GetStatsBetween counts the decisions of [from, to), widened to the resolution that is kept for its start.
func (h *History) GetStatsBetween(ctx context.Context, from, to time.Time) (model.Stats, error) {
	now := time.Now()
	r, err := newFixedRange(now, from, to)
	if err != nil {
		return model.Stats{}, err
	}
	if !r.isLive {
		r.widenToStep(r.tiers[0].step)
	}
	stats := model.Stats{From: time.Unix(r.from, 0).UTC(), To: time.Unix(r.to, 0).UTC(), Breakdown: newBreakdown()}
	err = h.scanCountsBetween(ctx, now, r.from, r.to, r.tiers, nil, func(c protocol.Count) { addToBreakdown(&stats.Breakdown, c, protocol.AllDecisions) })
	return stats, err
}

// GetSeriesBetween returns the traffic of one rule, or of all, in [from, to), widened to at least two steps.
func (h *History) GetSeriesBetween(ctx context.Context, from, to time.Time, ruleID string) (model.Series, error) {
	now := time.Now()
	r, err := newFixedRange(now, from, to)
	if err != nil {
		return model.Series{}, err
	}
	stepTier := slices.IndexFunc(r.tiers, func(t tier) bool { return (r.to-r.from)/t.step <= maxFixedRangePoints })
	step := r.tiers[stepTier].step
	if r.isLive {
		step = 1
	}
	r.widenToStep(step)
	g := grid{start: r.from, step: step, pointCount: max(int((r.to-r.from)/step), 2)}
	return h.readSeries(ctx, now, g, g.start+step*int64(g.pointCount), r.tiers[:stepTier+1], ruleID)
}
