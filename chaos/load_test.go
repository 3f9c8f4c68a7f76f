//go:build chaos

package chaos

import (
	"context"
	"encoding/json"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/internal/periodic"
	"github.com/weir-limiter/weir/internal/testcluster"
	"github.com/weir-limiter/weir/limiter/wire"
)

const (
	// sendInterval is the period over which a worker's checks are batched, so that two cores can carry the load.
	sendInterval = 2 * time.Millisecond
	// maxBatchesInFlight lets every batch reuse a connection. The generator blocks when it is reached.
	maxBatchesInFlight = testcluster.MaxIdleConnections
	// maxChecksPerInterval keeps a batch below the worker's limit of 1,000 when the generator catches up.
	maxChecksPerInterval = 500
	// maxLoadDuration ends a load that its scenario fails to stop.
	maxLoadDuration = 5 * time.Minute
)

// load generates the checks of a set of flows.
type load struct {
	system    *system
	flows     []flow
	startedAt time.Time
	cancel    context.CancelFunc
	running   sync.WaitGroup
	// sentCounts has an entry for each flow. Only the generator goroutine uses it.
	sentCounts []int

	// excludedWorker is out of the load balancer's rotation. A batch holds a read lock on its worker's inFlight.
	excludedWorker atomic.Pointer[testcluster.Node]
	inFlight       [workerCount]sync.RWMutex

	mu      sync.Mutex
	results results
}

// runLoad runs flows for duration.
func (s *system) runLoad(duration time.Duration, flows ...flow) results {
	l := s.startLoad(flows...)
	time.Sleep(duration)
	return l.stop()
}

// runAlignedLoad is runLoad from the next second boundary, so that the seconds of the load are the rules' windows.
func (s *system) runAlignedLoad(duration time.Duration, flows ...flow) results {
	time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second)))
	return s.runLoad(duration, flows...)
}

func (s *system) startLoad(flows ...flow) *load {
	ctx, cancel := context.WithTimeout(s.t.Context(), maxLoadDuration)
	l := &load{system: s, flows: flows, startedAt: time.Now(), cancel: cancel, sentCounts: make([]int, len(flows))}
	semaphore := make(chan struct{}, maxBatchesInFlight)
	sendDueBatches := func() {
		for i, b := range l.buildDueBatches() {
			if len(b.Checks) == 0 {
				continue
			}
			semaphore <- struct{}{}
			l.running.Go(func() {
				l.sendBatch(i%workerCount, b)
				<-semaphore
			})
		}
	}
	l.running.Go(func() { periodic.Run(ctx, sendInterval, sendDueBatches) })
	return l
}

// stop returns once every check has its result.
func (l *load) stop() results {
	l.cancel()
	l.running.Wait()
	return l.results
}

func (l *load) elapsed() time.Duration { return time.Since(l.startedAt) }

// batch is the body of /check/batch, with a result for each check.
type batch struct {
	Checks  []json.RawMessage `json:"checks"`
	results results
}

// buildDueBatches assigns the checks that are due to the workers, round-robin over the flows. A batch is as slow as
// its slowest check, so each worker has a second one for queuedFlow.
func (l *load) buildDueBatches() (batches [2 * workerCount]batch) {
	elapsed := l.elapsed()
	for checkCount := 0; checkCount < maxChecksPerInterval; {
		countBefore := checkCount
		for i, f := range l.flows {
			sequence := l.sentCounts[i]
			if sequence >= int(elapsed.Seconds()*float64(f.perSecond)) {
				continue
			}
			request := f.newRequest(sequence)
			expected, err := l.system.reference.Check(context.Background(), request)
			batchIndex := f.route(sequence, elapsed)
			if f.name == queuedFlow {
				batchIndex += workerCount
			}
			b := &batches[batchIndex]
			b.Checks = append(b.Checks, wire.AppendCheck(nil, &request))
			b.results = append(b.results, result{flow: f.name, referenceAllowed: expected.Allowed, sentAt: elapsed, err: err})
			l.sentCounts[i]++
			checkCount++
		}
		if checkCount == countBefore {
			break
		}
	}
	return batches
}

func (l *load) sendBatch(workerIndex int, b batch) {
	l.inFlight[workerIndex].RLock()
	defer l.inFlight[workerIndex].RUnlock()
	worker := l.system.Workers[workerIndex]
	if worker == l.excludedWorker.Load() {
		worker = l.system.Workers[(workerIndex+1)%workerCount]
	}
	start := time.Now()
	reply, err := testcluster.CallJSON[struct{ Decisions []decision }](worker, http.MethodPost, "/check/batch", b)
	latency := time.Since(start)
	for i := range b.results {
		r := &b.results[i]
		r.latency = latency
		if err != nil {
			r.err = err
		} else {
			r.decision = reply.Decisions[i]
		}
		if r.HoldsSlot && r.flow == settledFlow {
			_, r.err = worker.Call(http.MethodPost, "/settle", map[string]any{"ticket": r.Ticket, "status": http.StatusOK})
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.results = append(l.results, b.results...)
}

// excludeWorker reroutes a worker's checks to the next worker, as a load balancer would. It returns once the
// worker has no check in flight.
func (l *load) excludeWorker(workerIndex int) (include func()) {
	l.inFlight[workerIndex].Lock()
	defer l.inFlight[workerIndex].Unlock()
	l.excludedWorker.Store(l.system.Workers[workerIndex])
	return func() { l.excludedWorker.Store(nil) }
}
