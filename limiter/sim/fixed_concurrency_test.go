package sim

import (
	"fmt"
	"testing"
	"time"

	"github.com/weir-limiter/weir/rule"
)

func newFixedBackendRule(limit int64) rule.Rule {
	r := newBackendRule(limit)
	r.Adaptive = nil
	return r
}

func TestFixedConcurrency_ProtectsHighPriority(t *testing.T) {
	const limit = 3 * backendServers / 2
	for _, highLoad := range []float64{0.05, 0.3} {
		t.Run(fmt.Sprintf("high priority at %g of capacity", highLoad), func(t *testing.T) {
			forEachFleetSize(t, newFixedBackendRule(limit), false, func(d *backendDriver) {
				d.loads[0].perSecond = highLoad * d.backend.getCapacity()
				d.send(time.Second)
				result := d.send(measurementTime)
				d.mu.Lock()
				defer d.mu.Unlock()
				d.sim.expectAtMost("high priority lost", d.loads[0].result.computeRefusedFraction(), 0.02)
				d.sim.expectAtMost("capacity unused", 1-result.computeGoodput()/d.backend.getCapacity(), 0.05)
			})
		})
	}
}
