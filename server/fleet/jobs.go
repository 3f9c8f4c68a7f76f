package fleet

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/weir-limiter/weir/internal/periodic"
	"github.com/weir-limiter/weir/server/fleet/traffic"
	"github.com/weir-limiter/weir/server/model"
)

const (
	// syncInterval is how often a server appends to the log and reads it. With one write and one read, a report
	// reaches every server within half a second.
	syncInterval = 200 * time.Millisecond
	// peakInterval is the step of peaks, so each is written about twice: once partial and once complete.
	peakInterval = time.Minute
	// pruneInterval lets the finest tier grow by a sixth.
	pruneInterval = 10 * time.Minute
	// jobTimeout frees a job from a database that hangs. It exceeds the database's own transaction timeout.
	jobTimeout = 30 * time.Second
	// shutdownTimeout bounds the last writes of a server. Workers resend the reports that it fails to store.
	shutdownTimeout = 2 * time.Second
	// runRetention is how long a worker can be off without its saved reports being counted twice: over a year.
	runRetention = 400 * model.Day
)

// job is a background task.
type job struct {
	name     string
	interval time.Duration
	// trigger, if not nil, causes additional runs.
	trigger <-chan struct{}
	run     func(context.Context) error
}

// Run stores reports, follows the other servers, divides limits between regions and sends alerts, until ctx is
// done. Then it disconnects its workers and stores what they last sent. It survives any failure of the database.
func (h *Hub) Run(ctx context.Context) {
	var jobs sync.WaitGroup
	jobs.Go(func() { h.runJob(ctx, job{"sync the fleet log", syncInterval, h.logWriter.FlushRequests, h.syncLog}) })
	if h.history.WaitUntilLoaded(ctx) == nil {
		jobs.Go(func() { h.runJob(ctx, job{"roll up history", syncInterval, nil, h.compactor.RollUpIfDue}) })
		jobs.Go(func() { h.runJob(ctx, job{"store peaks", peakInterval, nil, h.storePeaks}) })
		jobs.Go(func() { h.runJob(ctx, job{"prune history", pruneInterval, nil, h.pruneHistory}) })
		jobs.Go(func() { h.runJob(ctx, job{"prune refusals and demand", time.Minute, nil, h.tuning.Prune}) })
		jobs.Go(func() { h.runJob(ctx, job{"evaluate alerts", time.Second, nil, h.evaluateAlerts}) })
		jobs.Go(func() {
			periodic.Run(ctx, time.Second, func() { h.concurrency.Add(time.Now(), h.registry.ListConcurrency()) })
		})
		jobs.Go(func() { h.stream.Run(ctx) })
	}
	jobs.Wait()
	h.registry.DisconnectWorkers()
	h.endLifetime()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	if err := h.registry.FlushAndLeave(ctx); err != nil {
		h.logger.Warn("could not store the last reports; workers will resend them", "error", err)
	}
	h.evaluator.ReleaseLease(ctx)
	_ = h.storePeaks(ctx) // a server that starts within the log's retention computes them again
}

// runJob runs j at once and then periodically, until ctx is done. It logs consecutive failures once.
func (h *Hub) runJob(ctx context.Context, j job) {
	wasFailing := false
	runOnce := func() {
		runCtx, cancel := context.WithTimeout(ctx, jobTimeout)
		defer cancel()
		err := j.run(runCtx)
		switch {
		case ctx.Err() != nil:
			return
		case err != nil && !wasFailing:
			h.logger.Error("could not "+j.name, "error", err)
		case err == nil && wasFailing:
			h.logger.Info("able to " + j.name + " again")
		}
		wasFailing = err != nil
		if wasFailing {
			h.jobFailureCount.Add(1)
		}
	}
	runOnce()
	periodic.RunWithTrigger(ctx, j.interval, j.trigger, runOnce)
}

// syncLog appends this server's events, reads those of all servers, and updates the regions' fractions.
func (h *Hub) syncLog(ctx context.Context) error {
	if !h.isLoaded {
		if err := h.loadState(ctx); err != nil {
			return err
		}
		h.isLoaded = true
	}
	// A database that rejects writes can still serve the entries of other servers.
	flushErr := h.registry.Flush(ctx)
	if err := cmp.Or(flushErr, h.logReader.ReadNewEntries(ctx)); err != nil {
		return err
	}
	if h.divider.Divide(time.Now(), h.registry.ListRegions) {
		h.registry.NotifyWorkers()
	}
	return nil
}

// loadState rebuilds the state in memory from what earlier servers stored.
func (h *Hub) loadState(ctx context.Context) error {
	if err := h.compactor.RollUp(ctx); err != nil {
		return err
	}
	if err := h.divider.LoadWindows(ctx, h.store); err != nil {
		return err
	}
	if err := h.logReader.ReadNewEntries(ctx); err != nil {
		return err
	}
	return h.history.FinishLoading(ctx)
}

func (h *Hub) evaluateAlerts(ctx context.Context) error { return h.evaluator.RunRound(ctx, time.Now()) }

// storePeaks also frees what has expired in memory.
func (h *Hub) storePeaks(ctx context.Context) error {
	h.quotaReadings.Prune(time.Now())
	return h.history.SavePeaksAndPrune(ctx)
}

func (h *Hub) pruneHistory(ctx context.Context) error {
	now := time.Now()
	retention := traffic.ComputeRetention(now)
	retention.Windows = now.Unix()
	retention.Alerts = now.Add(-model.Month).Unix()
	retention.Runs = now.Add(-runRetention).Unix()
	return h.store.PruneFleet(ctx, retention)
}
