//go:build chaos

package chaos

import (
	"slices"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/testcluster"
	"github.com/weir-limiter/weir/limiter"
)

// decision is a worker's reply to one check.
type decision struct {
	testcluster.Decision
	Rule, Ticket string
	Reason       limiter.Reason
	HoldsSlot    bool `json:"holds_slot"`
}

// result is the outcome of one check.
type result struct {
	decision
	flow             string
	referenceAllowed bool
	// sentAt is relative to the start of the load.
	sentAt, latency time.Duration
	err             error
}

type results []result

func (all results) filter(keep func(result) bool) (kept results) {
	for _, r := range all {
		if keep(r) {
			kept = append(kept, r)
		}
	}
	return kept
}

func (all results) selectFlow(name string) results {
	return all.filter(func(r result) bool { return r.flow == name })
}

// selectSeconds returns the checks sent in [from, to), in seconds since the start of the load.
func (all results) selectSeconds(from, to int) results {
	return all.filter(func(r result) bool { return int(r.sentAt.Seconds()) >= from && int(r.sentAt.Seconds()) < to })
}

// selectWindow returns one second of checks, starting 250 ms before second. A flood exhausts a fixed window as
// it opens, so a cut at the boundary would attribute the checks in flight to the previous window.
func (all results) selectWindow(second int) results {
	from := time.Duration(second)*time.Second - 250*time.Millisecond
	return all.filter(func(r result) bool { return r.sentAt >= from && r.sentAt < from+time.Second })
}

func (all results) countAdmitted() int {
	return len(all.filter(func(r result) bool { return r.Allowed }))
}

func (all results) countRefused() int { return len(all) - all.countAdmitted() }

func (all results) countDegraded() int {
	return len(all.filter(func(r result) bool { return r.Degraded }))
}

func (all results) countReferenceAdmitted() int {
	return len(all.filter(func(r result) bool { return r.referenceAllowed }))
}

// findLastSentAt returns zero if there are no results.
func (all results) findLastSentAt() (sentAt time.Duration) {
	for _, r := range all {
		sentAt = max(sentAt, r.sentAt)
	}
	return sentAt
}

// maxCheckLatency is the strict timeout with Redis on loopback, 100 ms, plus 50% for two busy cores.
const maxCheckLatency = 150 * time.Millisecond

// reportLatency requires a reply to every check within maxLatency.
func (all results) reportLatency(t *testing.T, maxLatency time.Duration) {
	var slowest time.Duration
	for _, r := range all {
		slowest = max(slowest, r.latency)
	}
	if failed := all.filter(func(r result) bool { return r.err != nil }); len(failed) > 0 {
		report(t, false, "%d checks failed: %v", len(failed), failed[0].err)
	}
	report(t, len(all) > 0 && slowest <= maxLatency, "%d checks, %d degraded; the slowest took %s (at most %s)",
		len(all), all.countDegraded(), slowest.Round(time.Millisecond), maxLatency)
}

// reportFalseRefusals requires that the baselineFlows under their limit are refused only by on_failure=closed or
// on_failure=local.
func (all results) reportFalseRefusals(t *testing.T) {
	refused := all.filter(func(r result) bool {
		return !r.Allowed && r.err == nil && slices.Contains([]string{"open", "local", "closed", "quota"}, r.flow)
	})
	unexpected := refused.filter(func(r result) bool { return !r.Degraded || r.flow != "closed" && r.flow != "local" })
	report(t, len(unexpected) == 0, "under their limit, %d were refused by a closed or local failure mode, and %d otherwise",
		len(refused)-len(unexpected), len(unexpected))
	if len(unexpected) > 0 {
		t.Logf("first unexpected refusal: %+v", unexpected[0])
	}
}
