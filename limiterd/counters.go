package limiterd

import (
	"bufio"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/weir-limiter/weir/internal/fileutil"
	"github.com/weir-limiter/weir/internal/periodic"
)

const (
	countersFileName = "counters"
	// saveInterval leaves as much time again for writing the file, so that a crash loses under ten seconds.
	saveInterval = 4 * time.Second
	// replicaSaveDelayFactor keeps the saving of replicas, which are only a second copy, under a tenth of the time.
	// Ten million take several seconds.
	replicaSaveDelayFactor = 10
)

// restoreCounters loads the counters in --data and schedules their saving. Without Redis they are the only copy.
// With Redis they are the replicas of long windows, and the usage that was not reported at shutdown.
func (w *Worker) restoreCounters() error {
	if w.config.Data == "" {
		return nil
	}
	if err := w.loadCounters(); err != nil {
		return err
	}
	w.countersLoaded = true
	saveOrLog := func() {
		if err := w.saveCounters(); err != nil {
			w.log.Error("cannot save the counters", "error", err)
		}
	}
	savePeriodically := saveOrLog
	if w.config.Redis != "" {
		savePeriodically = limitDutyCycle(saveOrLog, replicaSaveDelayFactor)
		saveOrLog() // the loaded file's unreported usage is about to be reported, and must not be loaded again
	}
	w.backgroundTasks = append(w.backgroundTasks, func(ctx context.Context) { periodic.Run(ctx, saveInterval, savePeriodically) })
	return nil
}

// limitDutyCycle returns a function that calls job, unless the last call ended less than delayFactor times its duration ago.
func limitDutyCycle(job func(), delayFactor int) func() {
	var dueAt time.Time
	return func() {
		startedAt := time.Now()
		if startedAt.Before(dueAt) {
			return
		}
		job()
		dueAt = time.Now().Add(time.Duration(delayFactor) * time.Since(startedAt))
	}
}

func (w *Worker) saveCounters() error {
	return fileutil.WriteAtomic(filepath.Join(w.config.Data, countersFileName), w.limiter.SaveCounters)
}

// loadCounters renames a corrupt file and continues, because lost counts are better than an outage.
func (w *Worker) loadCounters() error {
	path := filepath.Join(w.config.Data, countersFileName)
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer file.Close()
	if err := w.limiter.LoadCounters(bufio.NewReaderSize(file, 64<<10)); err != nil {
		renamedPath := path + ".unreadable"
		w.log.Error("the saved counters are unreadable, so their usage is lost", "error", err, "kept_as", renamedPath)
		return os.Rename(path, renamedPath)
	}
	return nil
}
