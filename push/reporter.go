package push

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/push/internal/stats"
)

// usageInterval is how often usage is moved to the outbox and its journal. It leaves another 500 ms for the
// write, so that a killed process loses at most one second of usage.
const usageInterval = 500 * time.Millisecond

// reporter moves what an agent has recorded to its outbox and its session. One goroutine runs it.
type reporter struct {
	agent          *Agent
	collector      *stats.Collector
	delayedSamples stats.SampleBacklog
	concurrency    stats.ConcurrencyReader
}

func newReporter(agent *Agent) *reporter {
	return &reporter{agent: agent, collector: stats.NewCollector(agent.recorder, time.Now())}
}

// run collects until ctx is done, and then once more. It does not use a ticker, because counts are labeled by
// the second and usage by the hour: collections must stay aligned with the wall clock.
func (r *reporter) run(ctx context.Context) {
	outbox := r.agent.outbox
	lastSecond := time.Now().Unix()
	for isLast := false; !isLast; {
		select {
		case <-ctx.Done():
			isLast = true
		case <-time.After(usageInterval - time.Duration(time.Now().Nanosecond())%usageInterval):
		}
		now := time.Now()
		outbox.Add(nil, r.collector.CollectUsage(now))
		if now.Unix() != lastSecond || isLast {
			lastSecond = now.Unix()
			checkCount := r.reportTraffic(now, isLast)
			if checkCount == 0 || isLast {
				outbox.ReleaseUsage()
			} else {
				outbox.ReleaseUsageIfDue(now)
			}
		}
		r.agent.notifyWriter()
	}
}

// reportTraffic queues the counts of the second that has ended, and a status report with its samples.
func (r *reporter) reportTraffic(now time.Time, isLast bool) (checkCount int64) {
	agent := r.agent
	traffic := r.collector.CollectTraffic(now, int(agent.sampleLimit.Load()))
	sendNow := isLast || traffic.CheckCount == 0
	agent.outbox.AddHistory(traffic.Refusals, r.collector.CollectDemand(sendNow), now, sendNow)
	agent.outbox.Add(traffic.Counts, nil)
	concurrency := r.concurrency.Read(agent.limiter)
	s := agent.session.Load()
	if s == nil {
		r.delayedSamples.Add(traffic.Samples)
		return traffic.CheckCount
	}
	s.statusReport.Store(&protocol.StatusReport{
		Status:         agent.limiter.Status(),
		Checks:         traffic.CheckCount,
		Samples:        traffic.Samples,
		DelayedSamples: r.delayedSamples.Take(),
		QuotaReadings:  agent.recorder.TakeQuotaReadings(now),
		Concurrency:    concurrency,
		TenantShares: slices.DeleteFunc(agent.limiter.Shares(), func(share limiter.TenantShare) bool {
			return !isFinite(share.Weight + share.Demand + share.Share)
		}),
		BusyCounters: slices.DeleteFunc(agent.limiter.BusyCounters(protocol.MaxBusyCounters), func(counter limiter.BusyCounter) bool {
			return !isFinite(counter.Demand + counter.Rate + counter.Used + counter.Limit)
		}),
	})
	return traffic.CheckCount
}

// isFinite reports whether JSON can encode value. An encoding error would end the connection.
func isFinite(value float64) bool { return !math.IsNaN(value) && !math.IsInf(value, 0) }
