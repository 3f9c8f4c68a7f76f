package testcluster

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/weir-limiter/weir/limiter"
)

// BurstConnections is the maximum number of concurrent checks in a burst.
const BurstConnections = 200

// Decision is the part of a worker's reply that tests count.
type Decision struct{ Allowed, Degraded bool }

// BurstResult counts the decisions of a burst.
type BurstResult struct{ Admitted, Degraded int }

// SendBurst sends request checkCount times, as fast as the workers reply, on up to [BurstConnections]
// connections that start simultaneously and are distributed evenly over workers.
func SendBurst(t testing.TB, workers []*Node, checkCount int, request limiter.Request) BurstResult {
	t.Helper()
	var sent, admitted, degraded atomic.Int64
	var senders sync.WaitGroup
	start := make(chan struct{})
	for i := range min(checkCount, BurstConnections) {
		senders.Go(func() {
			<-start
			// The first check of each connection is reserved for it, so that every worker gets its part.
			for isFirst := true; isFirst || sent.Add(1) <= int64(checkCount-BurstConnections); isFirst = false {
				decision, err := CallJSON[Decision](workers[i%len(workers)], http.MethodPost, "/check", request)
				if err != nil {
					t.Error(err)
					return
				}
				if decision.Allowed {
					admitted.Add(1)
				}
				if decision.Degraded {
					degraded.Add(1)
				}
			}
		})
	}
	close(start)
	senders.Wait()
	return BurstResult{Admitted: int(admitted.Load()), Degraded: int(degraded.Load())}
}

// Algorithms lists every value of a rule's algorithm field.
var Algorithms = []string{"token_bucket", "gcra", "fixed_window", "sliding_window", "sliding_log", "concurrency"}

// Quota is a per-tenant rule whose window is so long that no allowance returns during a test.
type Quota struct {
	Algorithm string
	Limit     int
}

// ListQuotas returns a quota for each algorithm and each of limits.
func ListQuotas(limits ...int) (quotas []Quota) {
	for _, algorithm := range Algorithms {
		for _, limit := range limits {
			quotas = append(quotas, Quota{algorithm, limit})
		}
	}
	return quotas
}

// String returns the id of the rule, which is also the tier that it matches.
func (q Quota) String() string { return fmt.Sprintf("%s-%d", q.Algorithm, q.Limit) }

// NewRequest returns a check that only this quota applies to.
func (q Quota) NewRequest(tenant string) limiter.Request {
	return limiter.Request{Tenant: tenant, Tier: q.String()}
}

// FormatQuotas returns the rules of quotas in the format of [Cluster.SetRules].
func FormatQuotas(quotas []Quota) (rulesYAML string) {
	for _, q := range quotas {
		fields := "window: 30d"
		switch q.Algorithm {
		case "fixed_window":
			fields = "window: month"
		case "gcra":
			fields += fmt.Sprint(", burst: ", q.Limit)
		case "concurrency":
			fields = "window: 1h"
		}
		rulesYAML += fmt.Sprintf("\n  - {id: %s, match: {tier: %[1]s}, scope: tenant, algorithm: %s, limit: %d, %s}", q, q.Algorithm, q.Limit, fields)
	}
	return rulesYAML
}
