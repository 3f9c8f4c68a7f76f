package web

import (
	"cmp"
	"slices"

	"github.com/a-h/templ"

	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/web/internal/ui"
)

// workerState is a worker's health. The constants are ordered by severity, most severe first.
type workerState int

const (
	workerLost workerState = iota
	workerDegraded
	workerBehind
	workerHealthy
)

func classifyWorker(worker model.Worker, latestRevision int64) workerState {
	switch {
	case !worker.Lost.IsZero():
		return workerLost
	case worker.Degraded:
		return workerDegraded
	case worker.IsBehind(latestRevision):
		return workerBehind
	}
	return workerHealthy
}

func (c *console) showWorkers(r request) (view, error) {
	snapshot, err := c.service.GetRules(r.Context(), r.principal)
	if err != nil {
		return view{}, err
	}
	workers := slices.Concat(r.wholeFleet.ListWorkers(), r.wholeFleet.ListLostWorkers())
	// Unhealthy workers sort first, so that they appear on the first page.
	slices.SortFunc(workers, func(a, b model.Worker) int {
		byState := cmp.Compare(classifyWorker(a, snapshot.Revision), classifyWorker(b, snapshot.Revision))
		return cmp.Or(byState, cmp.Compare(a.Region, b.Region), cmp.Compare(a.ID, b.ID))
	})
	workers, pages := paginate(r, workers)
	body := workersPage(workers, pages, r.fleet.GetRollout(snapshot.Revision))
	return view{title: "Workers", section: workersSection, refreshInterval: feedInterval, body: body}, nil
}

func (c *console) buildHealthBanner(r request) templ.Component {
	if r.isNamespacedSession() {
		return healthBanner(nil, 0, c.service.IsDatabaseDown())
	}
	workers := r.wholeFleet.ListWorkers()
	return healthBanner(filterDegraded(workers), len(workers), c.service.IsDatabaseDown())
}

func filterDegraded(workers []model.Worker) []model.Worker {
	return slices.DeleteFunc(slices.Clone(workers), func(worker model.Worker) bool { return !worker.Degraded })
}

// buildFleetMetric summarizes the health of all workers, given the latest revision.
func buildFleetMetric(r request, revision int64) ui.Metric {
	rollout := r.fleet.GetRollout(revision)
	degradedCount := len(filterDegraded(r.wholeFleet.ListWorkers()))
	workerCount := ui.Pluralize(rollout.Workers, "worker")
	lostCount := len(r.wholeFleet.ListLostWorkers())
	warningCount := 0
	for _, worker := range r.wholeFleet.ListWorkers() {
		if worker.Warning != "" {
			warningCount++
		}
	}
	switch {
	case lostCount > 0 && degradedCount == 0:
		return ui.Metric{Value: ui.FormatCount(lostCount) + " lost", Note: workerCount + " connected", State: ui.Bad}
	case rollout.Workers == 0:
		return ui.Metric{Value: "No workers", Note: "none is connected", State: ui.Warn}
	case degradedCount > 0:
		return ui.Metric{Value: ui.FormatCount(degradedCount) + " degraded", Note: "of " + workerCount, State: ui.Bad}
	case rollout.Live < rollout.Workers:
		return ui.Metric{Value: ui.FormatCount(rollout.Workers-rollout.Live) + " behind", Note: rollout.String(), State: ui.Warn}
	case warningCount > 0:
		return ui.Metric{Value: ui.Pluralize(warningCount, "warning"), Note: "of " + workerCount, State: ui.Warn}
	}
	return ui.Metric{Value: "Healthy", Note: workerCount + " on revision " + formatInt(revision), State: ui.Good}
}

func buildRolloutMetric(rollout model.Rollout) ui.Metric {
	metric := ui.Metric{
		Value: ui.FormatCount(rollout.Live) + " of " + ui.FormatCount(rollout.Workers),
		Note:  "workers have revision " + formatInt(rollout.Revision),
	}
	if len(rollout.Behind) > 0 {
		metric.Note += "; not " + rollout.Behind[0].ID
	}
	if rollout.Workers == 0 || rollout.Live < rollout.Workers {
		metric.State = ui.Warn
	}
	return metric
}
