package traffic

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/server/fleet/eventlog"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

const (
	minuteStep = 60
	// reportDelay is how long after a second ends its counts have normally arrived: a flush and a read of the
	// log take 200 ms each.
	reportDelay = 600 * time.Millisecond
	// maxTopSeriesPerRollup is how many series, the busiest, have their top lists stored for each minute. Each
	// costs one read and one write per tier.
	maxTopSeriesPerRollup = 100
)

// tier is history in buckets of step seconds, kept for ranges up to maxRange.
type tier struct {
	step     int64
	maxRange time.Duration
	// countRetention keeps counts longer than top lists, which are far larger, for ranges that do not end now.
	countRetention time.Duration
}

// tiers gives each standard range 60 to 96 points. Each step divides the next.
var tiers = []tier{
	{minuteStep, model.Hour, 2 * model.Day},
	{15 * 60, model.Day, model.Month},
	{2 * 3600, model.Week, model.Month},
	{12 * 3600, model.Month, model.Month},
}

// findTier returns the index of the finest tier that covers the range last.
func findTier(last time.Duration) int {
	return slices.IndexFunc(tiers, func(t tier) bool { return t.maxRange >= min(last, model.Month) })
}

// selectStep returns the step in seconds for the range last, which is liveStep within the live range.
func selectStep(last time.Duration, liveStep int64) int64 {
	if last <= model.Live {
		return liveStep
	}
	return tiers[findTier(last)].step
}

func floorToStep(at, step int64) int64 { return at - at%step }

// coverRange returns the fewest buckets of available that cover [from, to) exactly.
func coverRange(from, to int64, available []tier) []store.Span {
	if from >= to {
		return nil
	}
	step := available[len(available)-1].step
	finer := available[:len(available)-1]
	alignedFrom := floorToStep(from+step-1, step)
	alignedTo := floorToStep(to, step)
	switch {
	case len(finer) == 0:
		return []store.Span{{Step: step, From: from, To: to}}
	case alignedFrom >= alignedTo:
		return coverRange(from, to, finer)
	}
	return slices.Concat(coverRange(from, alignedFrom, finer), []store.Span{{Step: step, From: alignedFrom, To: alignedTo}}, coverRange(alignedTo, to, finer))
}

// grid is a sequence of evenly spaced points, in Unix seconds.
type grid struct {
	start, step int64
	pointCount  int
}

// newGrid covers the range last. In the live range it ends with the last complete point, otherwise with the current one.
func newGrid(now time.Time, last time.Duration, liveStep int64) grid {
	step := selectStep(last, liveStep)
	end := floorToStep(now.Unix(), step) + step
	if last <= model.Live {
		end = floorToStep(now.Add(-reportDelay).Unix(), step)
	}
	pointCount := max((int64(min(last, model.Month)/time.Second)+step-1)/step, 1)
	return grid{start: end - pointCount*step, step: step, pointCount: int(pointCount)}
}

func (g grid) findIndex(at int64) (index int, isInside bool) {
	index = int((at - g.start) / g.step)
	return index, at >= g.start && index < g.pointCount
}

// ComputeRetention returns the retention of buckets and peaks. It keeps two buckets more than each tier's range,
// because ranges are widened to bucket boundaries.
func ComputeRetention(now time.Time) store.Retention {
	retention := store.Retention{Counts: map[int64]int64{}, Tops: map[int64]int64{}}
	for _, t := range tiers {
		retention.Counts[t.step] = now.Add(-t.countRetention).Unix() - 2*t.step
		retention.Tops[t.step] = now.Add(-t.maxRange).Unix() - 2*t.step
	}
	retention.Peaks = retention.Counts[minuteStep]
	return retention
}

// Aggregate is the [eventlog.Aggregator] that adds counts and top lists to every tier.
func Aggregate(activities []*eventlog.Activity, rollup *store.Rollup) {
	minuteCounts := map[protocol.CountKey]int64{}
	minuteTops := topsByMinute{}
	for _, activity := range activities {
		for _, count := range activity.Counts {
			count.At = floorToStep(count.At, minuteStep)
			minuteCounts[count.CountKey] += count.N
		}
		for _, sample := range activity.Samples {
			minuteTops.addSample(sample)
		}
	}
	rollup.Counts = map[store.CountKey]int64{}
	for key, count := range minuteCounts {
		for _, t := range tiers {
			rollup.Counts[store.CountKey{Step: t.step, Series: key.Series, At: floorToStep(key.At, t.step), Class: int(key.Class)}] += count
		}
	}
	rollup.Tops = buildTopMerges(minuteTops)
}

func buildTopMerges(minuteTops topsByMinute) map[store.Bucket]func(string) (string, error) {
	additions := map[store.Bucket][]*topTable{}
	for minute, tables := range minuteTops {
		busiest := slices.SortedFunc(maps.Keys(tables), func(a, b string) int { return cmp.Compare(tables[b].totalWeight, tables[a].totalWeight) })
		for _, series := range busiest[:min(len(busiest), maxTopSeriesPerRollup)] {
			for _, t := range tiers {
				bucket := store.Bucket{Step: t.step, Series: series, At: floorToStep(minute, t.step)}
				additions[bucket] = append(additions[bucket], tables[series])
			}
		}
	}
	merges := map[store.Bucket]func(string) (string, error){}
	for bucket, tables := range additions {
		merges[bucket] = func(stored string) (string, error) { return mergeStoredTable(stored, tables) }
	}
	return merges
}
