package alerts

import (
	"context"
	"slices"
	"sync"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
)

// workerIndex holds the workers that can be asked for a balance.
type workerIndex struct {
	byID map[string]*model.Worker
	// byRegion has every worker under "" too.
	byRegion map[string][]*model.Worker
}

// newWorkerIndex omits workers that failed to apply a revision, because their limits may be outdated.
func newWorkerIndex(workers []model.Worker) workerIndex {
	index := workerIndex{byID: map[string]*model.Worker{}, byRegion: map[string][]*model.Worker{}}
	for i := range workers {
		if worker := &workers[i]; worker.Error == "" {
			index.byID[worker.ID] = worker
			for _, region := range slices.Compact([]string{"", worker.Region}) {
				index.byRegion[region] = append(index.byRegion[region], worker)
			}
		}
	}
	return index
}

// selectWorker prefers the worker of the latest reading, which may be the only one that has the counter. If that
// worker is gone or gave no balance, as one of the first release cannot, it tries those of the same region in
// turn. It returns nil if there is none.
func (index workerIndex) selectWorker(quota *quotaAlert) *model.Worker {
	if source := index.byID[quota.latest.Worker]; source != nil {
		quota.region = source.Region
		if quota.unansweredCount == 0 {
			return source
		}
	}
	candidates := index.byRegion[quota.region]
	if len(candidates) == 0 {
		return nil
	}
	return candidates[quota.unansweredCount%len(candidates)]
}

// queryBalances returns one balance for each of quotas.
func (m *quotaMonitor) queryBalances(ctx context.Context, quotas []*quotaAlert) []protocol.QuotaBalance {
	if len(quotas) == 0 {
		return nil
	}
	workers := newWorkerIndex(m.fleet.ListWorkers())
	indexesByWorker := map[*model.Worker][]int{}
	for i, quota := range quotas {
		if worker := workers.selectWorker(quota); worker != nil {
			indexesByWorker[worker] = append(indexesByWorker[worker], i)
		}
	}
	balances := make([]protocol.QuotaBalance, len(quotas))
	var group sync.WaitGroup
	for worker, indexes := range indexesByWorker {
		queries := make([]protocol.QuotaQuery, len(indexes))
		for i, index := range indexes {
			queries[i] = protocol.QuotaQuery{Rule: quotas[index].latest.Rule, Request: quotas[index].latest.Request}
		}
		group.Go(func() {
			for i, balance := range m.fleet.ReadQuotaBalances(ctx, worker.RunID, queries) {
				balances[indexes[i]] = m.scaleToWholeLimit(balance, quotas[indexes[i]].latest, worker.Region)
			}
		})
	}
	group.Wait()
	return balances
}

// scaleToWholeLimit converts the balance of a region's fraction of a rate. Without it, a region with a tenth of
// the limit would seem to have used 90%. A fixed window needs no conversion: it is divided by its remainder.
func (m *quotaMonitor) scaleToWholeLimit(balance protocol.QuotaBalance, r *reading, region string) protocol.QuotaBalance {
	if m.rules[r.Rule].Algorithm != rule.FixedWindow {
		scaled := float64(balance.Remaining) / m.fleet.GetRegionFraction(region, r.Counter)
		balance.Remaining = int64(min(scaled, float64(balance.Limit)))
	}
	return balance
}
