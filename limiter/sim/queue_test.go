package sim

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

// queueLimit is per second, for the rate rules, and slotHoldTime gives the concurrency rule the same throughput.
const (
	queueLimit   = 200
	queueSlots   = 10
	slotHoldTime = time.Second * queueSlots / queueLimit
)

// queueDriver sends checks to random workers, and records the waits of the admitted ones by tenant.
type queueDriver struct {
	sim *simulation

	mu       sync.Mutex
	waits    map[string][]time.Duration
	refusals map[string]int
}

// forEachQueueFleet runs scenario with 1 and 10 workers, and under -full with 100.
func forEachQueueFleet(t *testing.T, scenario func(*queueDriver)) {
	sizes := []int{1, 10}
	if *full {
		sizes = append(sizes, 100)
	}
	for _, r := range []rule.Rule{
		{Algorithm: rule.TokenBucket, Limit: queueLimit, Burst: 20, Window: "1s"},
		{Algorithm: rule.Concurrency, Limit: queueSlots, Window: "30s"},
	} {
		r.ID = "backend"
		r.Scope = rule.ScopeGlobal
		r.Queue = &rule.Queue{MaxWait: "3s"}
		for _, workers := range sizes {
			t.Run(fmt.Sprint(r.Algorithm, "/", workers, " workers"), func(t *testing.T) {
				simulate(t, []rule.Rule{r}, func(sim *simulation) {
					sim.startFleet(workers)
					scenario(&queueDriver{sim: sim, waits: map[string][]time.Duration{}, refusals: map[string]int{}})
				})
			})
		}
	}
}

func (d *queueDriver) startCheck(tenant string) {
	worker := d.sim.workers[d.sim.random.IntN(len(d.sim.workers))]
	d.sim.checks.Go(func() {
		startedAt := time.Now()
		decision, err := d.sim.check(worker, limiter.Request{Tenant: tenant})
		if err != nil {
			d.sim.t.Error(err)
		}
		d.mu.Lock()
		if decision.Allowed {
			d.waits[tenant] = append(d.waits[tenant], time.Since(startedAt))
		} else {
			d.refusals[tenant]++
		}
		d.mu.Unlock()
		if decision.HoldsSlot {
			time.Sleep(slotHoldTime)
			if _, err := worker.Settle(d.sim.t.Context(), limiter.Settlement{Ticket: decision.Ticket}); err != nil {
				d.sim.t.Error(err)
			}
		}
	})
}

func TestQueue_ServesWholeBurst(t *testing.T) {
	const burstSize = 2 * queueLimit
	forEachQueueFleet(t, func(d *queueDriver) {
		for range burstSize {
			d.startCheck("acme")
		}
		d.sim.checks.Wait()
		longest := slices.Max(d.waits["acme"])
		d.sim.t.Logf("%d refused, longest wait %s", d.refusals["acme"], longest)
		if d.refusals["acme"] > 0 || longest < 1500*time.Millisecond {
			d.sim.t.Errorf("%d of %d refused, longest wait %s; expected none refused, and at least 1.5s", d.refusals["acme"], burstSize, longest)
		}
	})
}

// A quiet tenant waits for about two turns of its worker, which gets one turn per turn of each other worker.
func TestQueue_QuietTenantWaitIsIndependentOfFlood(t *testing.T) {
	forEachQueueFleet(t, func(d *queueDriver) {
		maxMedian := time.Duration(4*len(d.sim.workers))*time.Second/queueLimit + 10*time.Millisecond
		for _, factor := range []int{2, 8} {
			quiet := fmt.Sprint("quiet-", factor)
			for i := range 3 * factor * queueLimit {
				d.startCheck("noisy")
				if i >= factor*queueLimit && i%(10*factor) == 0 {
					d.startCheck(quiet)
				}
				time.Sleep(time.Second / time.Duration(factor*queueLimit))
			}
			d.sim.checks.Wait()
			waits := append(d.waits[quiet], slices.Repeat([]time.Duration{time.Hour}, d.refusals[quiet])...)
			slices.Sort(waits)
			median := waits[len(waits)/2]
			d.sim.t.Logf("flood of %d times the limit: %d of %d refused, median wait %s", factor, d.refusals[quiet], len(waits), median)
			if median > maxMedian {
				d.sim.t.Errorf("flood of %d times the limit: median wait = %s, expected at most %s", factor, median, maxMedian)
			}
		}
	})
}
