package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// requestsInFlight is the number of concurrent requests of a closed loop.
const requestsInFlight = 64

// caller sends one request, for keys that it takes from next, and counts the decisions in the reply.
type caller func(next func() int) (allowed, refused int, err error)

// target is a running server.
type target struct {
	// dial returns a caller for one goroutine. Its connection closes with ctx.
	dial func(ctx context.Context) (caller, error)
	// enforcesLimits is set if the target must refuse a flood.
	enforcesLimits bool
	// worker is nil unless the target is Weir.
	worker *worker
}

type starter func(*harness) (target, error)

// permuteKeys cycles through a permutation of the keys 0 to n-1, in an order that defeats CPU caches.
func permuteKeys(n int) func() int {
	const prime = 2_147_483_647
	var sequence atomic.Uint64
	return func() int { return int(sequence.Add(1) % uint64(n) * prime % uint64(n)) }
}

// sampleZipfKeys returns keys with a Zipf distribution: a few are hot and most are rare.
func sampleZipfKeys(n int) func() int {
	var mu sync.Mutex
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.1, 1, uint64(n-1))
	return func() int {
		mu.Lock()
		defer mu.Unlock()
		return int(zipf.Uint64())
	}
}

// generateLoad runs every caller in a closed loop until done returns true, and counts the decisions.
func generateLoad(ctx context.Context, callers []caller, keys func() int, done func(refused int64) bool) (allowed, refused int64, err error) {
	var allows, refusals atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for _, call := range callers {
		group.Go(func() error {
			for ctx.Err() == nil && !done(refusals.Load()) {
				a, r, err := call(keys)
				if err != nil {
					return err
				}
				allows.Add(int64(a))
				refusals.Add(int64(r))
			}
			return nil
		})
	}
	err = group.Wait()
	return allows.Load(), refusals.Load(), err
}

func stopAfter(d time.Duration) func(int64) bool {
	var expired atomic.Bool
	time.AfterFunc(d, func() { expired.Store(true) })
	return func(int64) bool { return expired.Load() }
}

// dialCallers opens requestsInFlight connections, which close when ctx is done.
func (t target) dialCallers(ctx context.Context) (callers []caller, err error) {
	callers = make([]caller, requestsInFlight)
	for i := range callers {
		if callers[i], err = t.dial(ctx); err != nil {
			return nil, err
		}
	}
	return callers, nil
}

// runSession starts a target, calls measure, and verifies that the target still enforces its limits.
func (h *harness) runSession(start starter, measure func(target, []caller) (result, error)) (r result, err error) {
	t, err := start(h)
	if err != nil {
		return r, err
	}
	ctx, cancel := context.WithTimeout(h.ctx, h.warmUp+h.duration+20*time.Minute)
	defer cancel()
	callers, err := t.dialCallers(ctx)
	if err != nil {
		return r, err
	}
	if r, err = measure(t, callers); err != nil || !t.enforcesLimits {
		return r, err
	}
	if t.worker != nil {
		if err := t.worker.lowerLimit(); err != nil {
			return r, err
		}
	}
	if callers, err = t.dialCallers(ctx); err != nil { // The server may have closed the first connections as idle.
		return r, err
	}
	r.FloodAdmitted, err = verifyFloodIsRefused(ctx, callers)
	return r, err
}

// runTimedSession is runSession with a warm-up. It profiles Weir and counts its degraded decisions during measure.
func (h *harness) runTimedSession(start starter, keys func() int, measure func([]caller) (result, error)) (result, error) {
	return h.runSession(start, func(t target, callers []caller) (r result, err error) {
		if _, _, err := generateLoad(h.ctx, callers, keys, stopAfter(h.warmUp)); err != nil {
			return r, err
		}
		if t.worker == nil {
			return measure(callers)
		}
		before, err := t.worker.readMetrics()
		if err != nil {
			return r, err
		}
		var profiling errgroup.Group
		if h.profilePath != "" {
			profiling.Go(func() error { return t.worker.saveProfile(h.profilePath, h.duration) })
		}
		r, measureErr := measure(callers)
		after, err := t.worker.readMetrics()
		r.Degraded = new(after["weir_degraded_decisions_total"] - before["weir_degraded_decisions_total"])
		return r, errors.Join(measureErr, err, profiling.Wait())
	})
}

// floodKey is outside every key set.
const floodKey = 999_999_999

func verifyFloodIsRefused(ctx context.Context, callers []caller) (admitted float64, err error) {
	isExpired := stopAfter(time.Minute)
	allowed, refused, err := generateLoad(ctx, callers, func() int { return floodKey }, func(refused int64) bool { return refused > 0 || isExpired(0) })
	if err == nil && (refused == 0 || allowed == 0) {
		err = fmt.Errorf("a flood had %d checks allowed and %d refused, expected some of each", allowed, refused)
	}
	return float64(allowed), err
}

// newClosedLoopRow measures the maximum throughput of a target.
func newClosedLoopRow(name string, start starter, keys func() int) row {
	return row{name, func(h *harness) (result, error) {
		return h.runTimedSession(start, keys, func(callers []caller) (result, error) {
			cpuBefore, err1 := h.readCPUTime()
			start := time.Now()
			allowed, refused, err2 := generateLoad(h.ctx, callers, keys, stopAfter(h.duration))
			elapsed := time.Since(start)
			total := float64(allowed + refused)
			cpuAfter, err3 := h.readCPUTime()
			return result{
				PerSecond: total / elapsed.Seconds(), CPU: toMicroseconds(cpuAfter-cpuBefore) / total, Refused: 100 * float64(refused) / total,
			}, errors.Join(err1, err2, err3)
		})
	}}
}

// newOpenLoopRow sends at a constant rate, regardless of replies, and measures latency from the scheduled time.
func newOpenLoopRow(name string, start starter, keys func() int, perSecond int) row {
	return row{name, func(h *harness) (result, error) {
		return h.runTimedSession(start, keys, func(callers []caller) (result, error) {
			if err := h.prioritizeLoad(); err != nil {
				return result{}, err
			}
			interval := time.Second / time.Duration(perSecond)
			latencies := make([]time.Duration, max(h.duration/interval, 1))
			due := make(chan int, len(latencies))
			start := time.Now()
			var group errgroup.Group
			for _, call := range callers {
				group.Go(func() error {
					for i := range due {
						if _, _, err := call(keys); err != nil {
							return err
						}
						latencies[i] = time.Since(start) - time.Duration(i+1)*interval
					}
					return nil
				})
			}
			err := sendTicks(interval, len(latencies), due)
			close(due)
			err = errors.Join(err, group.Wait())
			return computePercentiles(latencies), err
		})
	}}
}

// sendTicks sends 0 to count-1 on due, one after each interval. It uses a timerfd, because Go's timers round a
// short sleep up to 1 ms.
func sendTicks(interval time.Duration, count int, due chan<- int) error {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return err
	}
	timer := os.NewFile(uintptr(fd), "timer")
	period := unix.NsecToTimespec(int64(interval))
	defer timer.Close()
	if err := unix.TimerfdSettime(fd, 0, &unix.ItimerSpec{Interval: period, Value: period}, nil); err != nil {
		return err
	}
	var expired [8]byte
	for sent := 0; sent < count; {
		if _, err := timer.Read(expired[:]); err != nil {
			return err
		}
		for range min(int(binary.NativeEndian.Uint64(expired[:])), count-sent) {
			due <- sent
			sent++
		}
	}
	return nil
}

func computePercentiles(latencies []time.Duration) result {
	slices.Sort(latencies)
	return result{
		P50: toMicroseconds(latencies[len(latencies)/2]),
		P99: toMicroseconds(latencies[len(latencies)*99/100]),
		Max: toMicroseconds(latencies[len(latencies)-1]),
	}
}

func toMicroseconds(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
