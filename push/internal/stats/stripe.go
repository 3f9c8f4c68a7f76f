package stats

import (
	"hash/maphash"
	"maps"
	"sync"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

// stripe accumulates the decisions of the goroutines that share its lock, until the next collection.
type stripe struct {
	mu            sync.Mutex
	eventCount    uint64
	degradedCount int64
	// cachedCounters holds the last counters used at each index of Event.Rules. Consecutive events mostly
	// match the same few rules, so this avoids the map lookup.
	cachedCounters [4]*ruleCounters
	counters       map[*rule.Rule]*ruleCounters
	// dirtyCounters lists the counters used since the last collection.
	dirtyCounters []*ruleCounters
	// unmatchedSampler samples the decisions that name no rule.
	unmatchedSampler sampler
	usage            *usageTable
	unitUsage        unitUsage
	samples          *sampleBuffer
	attempts         *attemptBuffer
	// totals is last, where its 4 KiB also keep the next stripe's lock off this stripe's hot cache lines.
	totals [protocol.ClassCount]int64
}

// ruleCounters counts one rule's decisions in one stripe.
type ruleCounters struct {
	rule     *rule.Rule
	ruleHash uint64
	// lastEvent is the stripe's eventCount when the rule was last counted.
	lastEvent         uint64
	isShadow, isQuota bool
	// isDirty means listed in dirtyCounters. isIdle means unused since the last evictIdleCountersLocked.
	isDirty, isIdle bool

	allowedSampler, refusedSampler, nearQuotaSampler sampler
	// counts is indexed by priority and outcome bits.
	counts [protocol.ClassesPerScope]int64
}

// recordRulesLocked counts an admission for every rule that applied, and a refusal for the rule that the
// decision names. A shadow rule counts its own outcome, whatever the decision was.
func (s *stripe) recordRulesLocked(event *limiter.Event, priority, decisionOutcome protocol.Class, quotas *quotaTracker) {
	var tenantHash uint64
	if event.Decision.Allowed {
		tenantHash = hashTenant(event.Subject.Tenant)
	}
	for i := range event.Rules {
		result := &event.Rules[i]
		s.attempts.add(result, result.Attempted, 1)
		counters := s.cachedCounters[i%len(s.cachedCounters)]
		if counters == nil || counters.rule != result.Rule {
			counters = s.getCountersLocked(result.Rule)
			s.cachedCounters[i%len(s.cachedCounters)] = counters
		}
		outcome := decisionOutcome
		switch {
		case counters.isShadow && result.Refusal != "":
			outcome = protocol.ClassWouldRefuse
		case counters.isShadow:
			outcome = protocol.ClassAllowed
		case outcome != protocol.ClassAllowed && result.Rule.ID != event.Decision.Rule:
			continue
		}
		if counters.lastEvent == s.eventCount { // a request with two keys matches a rule twice
			continue
		}
		counters.lastEvent = s.eventCount
		counters.counts[(priority|outcome)%protocol.ClassesPerScope]++
		if result.Charged != 0 && result.Rule.Unit != "" {
			s.unitUsage.addCharge(event.Subject.Tenant, result, result.Charged)
		} else if result.Charged != 0 {
			s.usage.addCost(tenantHash^counters.ruleHash, event.Subject.Tenant, result.Rule.ID, result.Charged)
		}
		if counters.isQuota {
			quotas.recordDecision(event, result)
		}
		if sampler := counters.selectSampler(result, outcome); sampler.shouldSample() {
			s.samples.add(event, result, protocol.Sample{Outcome: outcome.Outcome(), Weight: sampler.advance(), Quota: counters.isQuota})
		}
	}
	if event.Decision.Rule == "" && s.unmatchedSampler.shouldSample() {
		s.samples.add(event, nil, protocol.Sample{Outcome: decisionOutcome.Outcome(), Weight: s.unmatchedSampler.advance()})
	}
}

func (c *ruleCounters) selectSampler(result *limiter.Outcome, outcome protocol.Class) *sampler {
	switch {
	case outcome != protocol.ClassAllowed:
		return &c.refusedSampler
	case c.isQuota && protocol.IsNearQuota(result.Limit, result.Remaining):
		return &c.nearQuotaSampler
	}
	return &c.allowedSampler
}

// getCountersLocked returns the counters of r, creating them if necessary, and marks them dirty.
func (s *stripe) getCountersLocked(r *rule.Rule) *ruleCounters {
	counters := s.counters[r]
	if counters == nil {
		counters = &ruleCounters{rule: r, ruleHash: maphash.String(ruleSeed, r.ID), isShadow: r.Action == rule.Shadow, isQuota: protocol.IsQuota(r)}
		s.counters[r] = counters
	}
	if !counters.isDirty {
		counters.isDirty = true
		counters.isIdle = false
		s.dirtyCounters = append(s.dirtyCounters, counters)
	}
	return counters
}

// drainCountsLocked appends the rules' counts to counts, under the Unix time second, and resets them and the samplers.
func (s *stripe) drainCountsLocked(counts []protocol.Count, second int64) []protocol.Count {
	for _, c := range s.dirtyCounters {
		scope := protocol.ScopeBits(c.rule.Scope)
		for class, count := range &c.counts {
			if count > 0 {
				counts = append(counts, protocol.Count{At: second, Series: c.rule.ID, Class: scope | protocol.Class(class), N: count})
			}
		}
		*c = ruleCounters{rule: c.rule, ruleHash: c.ruleHash, isShadow: c.isShadow, isQuota: c.isQuota}
	}
	clear(s.dirtyCounters)
	s.dirtyCounters = s.dirtyCounters[:0]
	clear(s.cachedCounters[:])
	s.unmatchedSampler = sampler{}
	return counts
}

// evictIdleCountersLocked removes the counters that were not used since its previous call.
func (s *stripe) evictIdleCountersLocked() {
	maps.DeleteFunc(s.counters, func(_ *rule.Rule, counters *ruleCounters) bool {
		wasIdle := counters.isIdle
		counters.isIdle = true
		return wasIdle
	})
}
