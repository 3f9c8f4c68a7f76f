package sim

import (
	"context"
	"math"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/weir-limiter/weir/limiter"
)

// backend is a pool of servers with a first-in, first-out queue.
type backend struct {
	// freeAt has the time at which each server finishes its last request.
	freeAt      []time.Time
	serviceTime time.Duration
	// sigma is that of the log-normal factor of each service time.
	sigma float64
	// hasNoQueue makes it answer 503 at once when every server is busy.
	hasNoQueue bool
}

func newBackend(servers int, serviceTime time.Duration) *backend {
	return &backend{freeAt: make([]time.Time, servers), serviceTime: serviceTime, sigma: 0.2}
}

func (b *backend) getCapacity() float64 { return float64(len(b.freeAt)) / b.serviceTime.Seconds() }

// getUnloadedP99 returns the 99th percentile of the service time.
func (b *backend) getUnloadedP99() time.Duration {
	return time.Duration(float64(b.serviceTime) * math.Exp(2.326*b.sigma-b.sigma*b.sigma/2))
}

func (b *backend) resize(servers int) {
	slices.SortFunc(b.freeAt, func(x, y time.Time) int { return y.Compare(x) })
	b.freeAt = append(b.freeAt, make([]time.Time, servers)...)[:servers:servers]
}

// serve returns the latency and the status of a request that arrives now. normal is a standard normal sample.
func (b *backend) serve(load *workload, normal float64) (time.Duration, int) {
	if load.errorStatus != 0 {
		return time.Millisecond / 10, load.errorStatus
	}
	now := time.Now()
	first := slices.Index(b.freeAt, slices.MinFunc(b.freeAt, time.Time.Compare))
	wait := max(b.freeAt[first].Sub(now), 0)
	if b.hasNoQueue && wait > 0 {
		return time.Millisecond / 10, http.StatusServiceUnavailable
	}
	factor := max(load.serviceFactor, 1) * math.Exp(normal*b.sigma-b.sigma*b.sigma/2)
	latency := wait + time.Duration(float64(b.serviceTime)*factor)
	b.freeAt[first] = now.Add(latency)
	return latency, http.StatusOK
}

// workload is one kind of traffic to a backend.
type workload struct {
	request   limiter.Request
	perSecond float64
	// serviceFactor, above 1, multiplies the service time. errorStatus, if not 0, is answered at once.
	serviceFactor float64
	errorStatus   int
	// result is that of the last call of sendToBackend.
	result backendResult
}

// backendResult describes the requests that arrived in some period.
type backendResult struct {
	duration                 time.Duration
	offered, refused, failed float64
	// latencies are those of the successful requests, with their wait in a queue.
	latencies []time.Duration
	// completed counts the successful responses in the period, whenever their requests arrived.
	completed float64
}

func (r *backendResult) computeGoodput() float64 { return r.completed / r.duration.Seconds() }

func (r *backendResult) computeRefusedFraction() float64 { return r.refused / r.offered }

func (r *backendResult) computeP99() time.Duration {
	if len(r.latencies) == 0 {
		return math.MaxInt64
	}
	slices.Sort(r.latencies)
	return r.latencies[len(r.latencies)*99/100]
}

// backendDriver sends traffic through a simulation's workers to a backend, and settles it.
type backendDriver struct {
	sim     *simulation
	backend *backend
	loads   []*workload
	shape   trafficShape
	// settlesElsewhere settles each ticket on the next worker.
	settlesElsewhere bool

	mu    sync.Mutex
	total backendResult
}

// send offers the loads for duration, and returns their total. Requests in flight continue afterwards.
func (d *backendDriver) send(duration time.Duration) backendResult {
	var rate float64
	d.mu.Lock()
	d.total = backendResult{duration: duration}
	for _, load := range d.loads {
		load.result = backendResult{duration: duration}
		rate += load.perSecond
	}
	d.mu.Unlock()
	random, began := d.sim.random, time.Now()
	for elapsed := time.Duration(0); ; {
		elapsed += time.Duration(random.ExpFloat64()/rate*1e9) + 1
		time.Sleep(min(elapsed, duration) - time.Since(began))
		if elapsed >= duration {
			break
		}
		index := 0
		for point := random.Float64() * rate; point > d.loads[index].perSecond; index++ {
			point -= d.loads[index].perSecond
		}
		worker, normal := d.shape.pickWorker(d.sim, elapsed), random.NormFloat64()
		load := d.loads[index]
		d.sim.checks.Go(func() { d.sendRequest(worker, load, normal) })
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	total := d.total
	total.latencies = slices.Clone(total.latencies)
	return total
}

func (d *backendDriver) record(load *workload, update func(*backendResult)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	update(&d.total)
	update(&load.result)
}

func (d *backendDriver) sendRequest(worker int, load *workload, normal float64) {
	arrivedAt := time.Now()
	decision, err := d.sim.check(d.sim.workers[worker], load.request)
	if err != nil {
		d.sim.t.Error(err)
	}
	d.record(load, func(r *backendResult) {
		r.offered++
		if !decision.Allowed {
			r.refused++
		}
	})
	if !decision.Allowed {
		return
	}
	d.mu.Lock()
	latency, status := d.backend.serve(load, normal)
	d.mu.Unlock()
	time.Sleep(latency)
	d.record(load, func(r *backendResult) {
		if status != http.StatusOK {
			r.failed++
			return
		}
		r.completed++
		r.latencies = append(r.latencies, time.Since(arrivedAt))
	})
	if d.settlesElsewhere {
		worker = (worker + 1) % len(d.sim.workers)
	}
	// It fails in an outage, or after the lease.
	_, _ = d.sim.workers[worker].Settle(context.Background(), limiter.Settlement{Ticket: decision.Ticket, Status: status, Final: true})
}
