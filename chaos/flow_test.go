//go:build chaos

package chaos

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/limiter"
)

// flow is an open-loop stream of checks: they are sent at a constant rate, regardless of the replies.
type flow struct {
	name       string
	perSecond  int
	newRequest requestSource
	route      router
}

// router returns the index of the worker that receives a flow's check number sequence.
type router func(sequence int, elapsed time.Duration) int

func routeEvenly(sequence int, _ time.Duration) int { return sequence % workerCount }

// routeSkewed sends 90% of the checks to worker 0 and 5% to each of the others.
func routeSkewed(sequence int, _ time.Duration) int { return max(sequence%20-17, 0) }

// routeHopping sends all checks to one worker, and changes it at a period that is out of phase with 1 s windows.
func routeHopping(_ int, elapsed time.Duration) int {
	return int(elapsed/(700*time.Millisecond)) % workerCount
}

func routeTo(workerIndex int) router { return func(int, time.Duration) int { return workerIndex } }

// requestSource returns a flow's check number sequence. The rules of the scenarios match on the tier.
type requestSource func(sequence int) limiter.Request

func useTenant(name, tier string) requestSource {
	return func(int) limiter.Request { return limiter.Request{Tenant: name, Tier: tier} }
}

// rotateTenants cycles through count tenants. With routeEvenly, each reaches every worker unless workerCount
// divides count.
func rotateTenants(count int, tier string) requestSource {
	return func(sequence int) limiter.Request {
		return limiter.Request{Tenant: fmt.Sprint(tier, "-", sequence%count), Tier: tier}
	}
}

// useUniqueTenants gives every check a new tenant.
func useUniqueTenants(tier string) requestSource {
	return func(int) limiter.Request { return limiter.Request{Tenant: newUniqueName("new"), Tier: tier} }
}

var uniqueNameCount atomic.Int64

func newUniqueName(prefix string) string { return fmt.Sprint(prefix, "-", uniqueNameCount.Add(1)) }
