package tuning

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/weir-limiter/weir/internal/demand"
	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

const (
	// maxTopSubjects fits on one screen.
	maxTopSubjects = 20
	// looseFactor is the ratio of the limit to the highest peak from which a rule no longer protects anything.
	looseFactor = 10
	// maxMarginPercent allows a suggestion of about 100 times the percentile.
	maxMarginPercent = 10_000
)

// GetDemand analyzes what was measured under the id of measured, with its current window and attributes.
func (r *Reader) GetDemand(ctx context.Context, measured rule.Rule, query model.DemandQuery) (model.Demand, error) {
	measured = measured.WithDefaults()
	query.Limit = cmp.Or(query.Limit, &measured.Limit)
	switch {
	case !demand.IsMeasurable(&measured):
		return model.Demand{}, rule.FieldErrorf("algorithm", "a concurrency rule limits requests in flight, so it has no demand per window")
	case *query.Limit < 0 || *query.Limit > rule.MaxLimit:
		return model.Demand{}, rule.FieldErrorf("limit", "must be from 0 to %d", int64(rule.MaxLimit))
	case !(query.Percentile > 0 && query.Percentile <= 100):
		return model.Demand{}, rule.FieldErrorf("percentile", "must be above 0 and at most 100")
	case !(query.MarginPercent >= 0 && query.MarginPercent <= maxMarginPercent):
		return model.Demand{}, rule.FieldErrorf("margin", "must be a percentage from 0 to %d", maxMarginPercent)
	}
	if err := r.rollUp(ctx, query.AllowStale); err != nil {
		return model.Demand{}, err
	}
	from := time.Now().Add(-cmp.Or(query.Last, model.Day)).Truncate(time.Hour).UTC()
	key := store.DemandKey{Rule: measured.ID, Shape: protocol.StorableName(demand.FormatShape(&measured))}
	summary, hasEndedWindow, err := r.store.ReadDemand(ctx, key, from.Unix(), time.Now().Unix())
	if err != nil {
		return model.Demand{}, err
	}
	result := analyzeDemand(summary, &measured, query)
	result.From = from
	result.Partial = !hasEndedWindow && measured.Window.Length() >= time.Hour
	result.TooLoose = result.TooLoose && !result.Partial
	return result, nil
}

func analyzeDemand(summary *demand.Summary, measured *rule.Rule, query model.DemandQuery) model.Demand {
	// A window that is not a whole number of seconds is measured over a longer one, and scaled.
	scale := measured.Window.Length().Seconds() / float64(demand.GetWindowSeconds(measured))
	peaks := summary.ListPeaks()
	for i := range peaks {
		peaks[i].Cost = int64(math.Ceil(float64(peaks[i].Cost) * scale))
	}
	refused := peaks.SelectAbove(*query.Limit)
	basePeaks := peaks.SelectAbove(0)
	suggestedLimit := math.Ceil(float64(basePeaks.FindPercentile(query.Percentile)) * (100 + query.MarginPercent) / 100)
	result := model.Demand{
		Rule: measured.ID, Window: measured.Window, Subjects: peaks.CountSubjects(), Limit: *query.Limit,
		Peak:      model.PeakPercentiles{P50: peaks.FindPercentile(50), P90: peaks.FindPercentile(90), P99: peaks.FindPercentile(99), Max: peaks.FindPercentile(100)},
		Histogram: buildHistogram(peaks),
		WouldRefuse: model.PredictedRefusals{
			Requests: summary.CountRefusals(int64(float64(*query.Limit) / scale)), Subjects: refused.CountSubjects(), Top: []model.SubjectPeak{},
		},
		Suggestion: model.Suggestion{Limit: int64(min(suggestedLimit, rule.MaxLimit)), Percentile: query.Percentile, MarginPercent: query.MarginPercent},
		TooLoose:   len(basePeaks) > 0 && measured.Limit/looseFactor >= basePeaks.FindPercentile(100),
		Estimated:  summary.IsSampled() || scale != 1,
	}
	for _, peak := range slices.Backward(refused[max(len(refused)-maxTopSubjects, 0):]) {
		result.WouldRefuse.Top = append(result.WouldRefuse.Top, model.SubjectPeak{Name: peak.Name, Key: peak.Key, Peak: peak.Cost})
	}
	return result
}

func buildHistogram(peaks demand.Peaks) []model.DemandBucket {
	buckets := []model.DemandBucket{}
	for maxPeak := int64(1); len(peaks) > 0; maxPeak *= 2 {
		end := slices.IndexFunc(peaks, func(peak demand.Peak) bool { return peak.Cost > maxPeak })
		if end < 0 {
			end = len(peaks)
		}
		buckets = append(buckets, model.DemandBucket{MaxPeak: maxPeak, Subjects: peaks[:end].CountSubjects()})
		peaks = peaks[end:]
	}
	return buckets
}
