//go:build chaos

package chaos

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/testcluster"
	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
)

const (
	directoryKeyCount = 20
	tokensPerCheck    = 50
	tokensPerSecond   = 1000
	banLimit          = 5
	queueLimit        = 40
	queuedFlow        = "queued"
	maxQueueWait      = 20 * time.Millisecond
	// settledFlow releases its slots at once. Those of any other flow last for their rule's window.
	settledFlow = "backend"
)

// featureRules put the directory, units, bans, queues and adaptive limits under the faults.
var featureRules = fmt.Sprintf(`
  - {id: plan, match: {tier: pro}, scope: tenant, limit: 1, window: 1s, tiers: {pro: 200}}
  - {id: tokens, match: {tier: tokens}, scope: tenant, unit: tokens, limit: %d, window: 1s}
  - {id: guesses, match: {tier: guesses}, scope: tenant, purpose: abuse, limit: %d, window: 1h, ban: {durations: [1h]}}
  - {id: queued, match: {tier: queued}, scope: tenant, limit: %d, window: 1s, burst: 4, queue: {max_wait: %s}}
  - {id: backend, match: {tier: backend}, scope: global, purpose: capacity, algorithm: concurrency, limit: 60, window: 5s,
     adaptive: {min: 60, max: 200}}`, tokensPerSecond, banLimit, queueLimit, maxQueueWait)

// newFeatureFlows returns a flow for each of featureRules. Each call bans another tenant.
func newFeatureFlows() []flow {
	spendTokens := func(int) limiter.Request {
		return limiter.Request{Tenant: "acme", Tier: "tokens", Units: limiter.NewUnits(map[string]int64{"tokens": tokensPerCheck})}
	}
	return []flow{
		{"directory", 50, func(sequence int) limiter.Request { return limiter.Request{Key: formatDirectoryKey(sequence)} }, routeEvenly},
		{"tokens", 5 * tokensPerSecond / tokensPerCheck, spendTokens, routeEvenly},
		{"guesses", 50, useTenant(newUniqueName("guesser"), "guesses"), routeEvenly},
		{queuedFlow, 5 * queueLimit, useTenant("acme", "queued"), routeEvenly},
		{settledFlow, 50, useTenant("acme", "backend"), routeEvenly},
	}
}

func formatDirectoryKey(sequence int) string {
	return fmt.Sprint("sk_chaos_", sequence%directoryKeyCount)
}

// fillDirectory registers the keys of the flow "directory", each with a tenant of its own, and waits for the workers.
func (s *system) fillDirectory() {
	var tenants, keys []map[string]string
	for i := range directoryKeyCount {
		tenant := fmt.Sprint("customer-", i)
		tenants = append(tenants, map[string]string{"id": tenant, "tier": "pro"})
		keys = append(keys, map[string]string{"key": formatDirectoryKey(i), "tenant": tenant})
	}
	_, err := s.Servers[0].Call(http.MethodPatch, "/tenants", map[string]any{"tenants": tenants})
	testenv.RequireNoError(s.t, err)
	_, err = s.Servers[0].Call(http.MethodPatch, "/keys", map[string]any{"keys": keys})
	testenv.RequireNoError(s.t, err)
	for _, worker := range s.Workers {
		testenv.WaitUntil(s.t, worker.Name+" has the directory", func() bool {
			peeked, _ := testcluster.CallJSON[decision](worker, http.MethodPost, "/check", map[string]any{"key": formatDirectoryKey(0), "peek": true})
			return peeked.Rule == "plan"
		})
	}
}

// reportFeatures requires that each rule of featureRules held, to at most its limit for each worker.
func (all results) reportFeatures(t *testing.T) {
	bareKeys := all.selectFlow("directory")
	resolved := bareKeys.filter(func(r result) bool { return r.Allowed && r.Rule == "plan" })
	report(t, len(resolved) == len(bareKeys) && len(resolved) > 0, "%d of %d bare keys were admitted under their tenant's plan", len(resolved), len(bareKeys))

	for name, perSecond := range map[string]int{"tokens": tokensPerSecond / tokensPerCheck, queuedFlow: queueLimit} {
		admitted := all.selectFlow(name).countAdmitted()
		exact := int(float64(perSecond) * (all.findLastSentAt().Seconds() + 1))
		report(t, admitted >= exact/2 && admitted <= workerCount*exact,
			"the flow %q got %d, against about %d (at least half, and at most that for each worker)", name, admitted, exact)
	}

	// A queued check may wait for Redis before it enters the queue, and again on its last turn.
	all.selectFlow(queuedFlow).reportLatency(t, 2*maxCheckLatency+maxQueueWait)

	guesses := all.selectFlow("guesses")
	banned := guesses.filter(func(r result) bool { return r.Reason == limiter.Banned })
	report(t, guesses.countAdmitted() == banLimit && len(banned) > len(guesses)/2,
		"of %d guesses, %d were admitted (exactly %d), and %d met the ban", len(guesses), guesses.countAdmitted(), banLimit, len(banned))

	backend := all.selectFlow(settledFlow)
	report(t, backend.countRefused() == 0 && len(backend) > 0, "an idle adaptive limit refused %d of %d", backend.countRefused(), len(backend))
}
