package stats

import (
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

var testSecret = rule.SecretFrom("test")

// fixture is a limiter with a recorder that the test collects from.
type fixture struct {
	*Recorder
	t         testing.TB
	limiter   *limiter.Limiter
	collector *Collector
}

func (f *fixture) Decided(event *limiter.Event)            { f.RecordDecision(event) }
func (f *fixture) Corrected(correction limiter.Correction) { f.RecordCorrection(&correction) }

func newFixture(t testing.TB, rules ...rule.Rule) *fixture {
	f := &fixture{Recorder: NewRecorder(false), t: t}
	f.collector = NewCollector(f.Recorder, time.Now())
	f.limiter = limiter.New(limiter.Config{Observer: f, Logger: slog.New(slog.DiscardHandler)})
	t.Cleanup(func() { _ = f.limiter.Close(t.Context()) })
	set := rule.Set{Revision: 1, Secret: testSecret, Rules: rules}
	if err := f.limiter.Apply(set); err != nil {
		t.Fatal(err)
	}
	f.SetRules(&set)
	return f
}

func newTenantRule(id string, limit int64) rule.Rule {
	return rule.Rule{ID: id, Scope: rule.ScopeTenant, Limit: limit, Window: "1h"}
}

func (f *fixture) sendChecks(count int, request limiter.Request) {
	for range count {
		if _, err := f.limiter.Check(f.t.Context(), request); err != nil {
			f.t.Error(err)
		}
	}
}

func (f *fixture) collectSamples() []protocol.Sample {
	return f.collector.CollectTraffic(time.Now(), protocol.MaxSamples).Samples
}

// collectSums adds the collected counts and usage to sums, under descriptive keys.
func (f *fixture) collectSums(sums map[string]int64) map[string]int64 {
	for _, count := range f.collector.CollectTraffic(time.Now(), protocol.MaxSamples).Counts {
		sums[count.Series+" "+string(count.Class.Outcome())] += count.N
	}
	for _, row := range f.collector.CollectUsage(time.Now()) {
		sums[row.Rule+" cost of "+row.Tenant] += row.Cost
	}
	return sums
}

func (f *fixture) expectSums(expected map[string]int64) {
	f.t.Helper()
	if actual := f.collectSums(map[string]int64{}); !maps.Equal(actual, expected) {
		f.t.Errorf("sums = %v, expected %v", actual, expected)
	}
}

func TestRecordDecision_CountsPerRule(t *testing.T) {
	trial := newTenantRule("trial", 4)
	trial.Action = rule.Shadow
	f := newFixture(t, newTenantRule("plan", 10), trial, rule.Rule{ID: "all", Scope: rule.ScopeGlobal, Limit: 1000, Window: "1h"})
	f.sendChecks(8, limiter.Request{Tenant: "acme", Cost: 2})
	f.sendChecks(3, limiter.Request{Tenant: "acme", Peek: true})
	f.sendChecks(1, limiter.Request{Tenant: "big", Cost: 11})
	f.RecordCorrection(&limiter.Correction{Rule: "plan", Tenant: "acme", Change: -3})
	f.expectSums(map[string]int64{
		"* allowed": 5, "* limit": 3, "* never_fits": 1,
		"plan allowed": 5, "plan limit": 3, "plan never_fits": 1, "plan cost of acme": 7,
		"all allowed": 5, "all cost of acme": 10,
		"trial allowed": 2, "trial would_refuse": 7, "trial cost of acme": 4,
	})
	f.expectSums(nil)
}

func TestRecordDecision_TwoKeysCountOnce(t *testing.T) {
	f := newFixture(t, rule.Rule{ID: "key", Scope: rule.ScopeKey, Limit: 10, Window: "1h"})
	f.sendChecks(1, limiter.Request{Key: "first", SecondKey: "second", Tenant: "acme"})
	f.expectSums(map[string]int64{"* allowed": 1, "key allowed": 1, "key cost of acme": 1})
}

func TestRecordDecision_ExactDuringCollection(t *testing.T) {
	const callerCount, tenantCount, checksPerCaller, limit = 4, 3 * maxCachedEntries, 5, 12
	const refusalCount = (callerCount*checksPerCaller - limit) * tenantCount
	f := newFixture(t, newTenantRule("plan", limit))
	var callers sync.WaitGroup
	for range callerCount {
		callers.Go(func() {
			for i := range tenantCount {
				f.sendChecks(checksPerCaller, limiter.Request{Tenant: fmt.Sprint(i)})
			}
		})
	}
	actual := map[string]int64{}
	for range 10 {
		f.collectSums(actual)
	}
	callers.Wait()
	f.collectSums(actual)

	expected := map[string]int64{"* allowed": limit * tenantCount, "plan allowed": limit * tenantCount, "* limit": refusalCount, "plan limit": refusalCount}
	for i := range tenantCount {
		expected[fmt.Sprint("plan cost of ", i)] = limit
	}
	if !maps.Equal(actual, expected) {
		t.Errorf("sums = %v, expected %v", actual, expected)
	}
}

func TestRecordLatency_Median(t *testing.T) {
	recorder := NewRecorder(true)
	for i := range 1000 {
		recorder.RecordLatency(time.Duration(i+1) * time.Microsecond)
	}
	recorder.RecordLatency(time.Hour)
	if median := recorder.ReadTotals().Latencies.Quantile(0.5); (median - 500*time.Microsecond).Abs() > 10*time.Microsecond {
		t.Errorf("median = %s, expected 490µs to 510µs", median)
	}
}

// newDecisionSource returns a function that records a decision for tenant i, without the cost of a limiter.
func newDecisionSource(recorder *Recorder, tenantCount int, allowed bool) func(i int) {
	plan := newTenantRule("plan", 1000).WithDefaults()
	subject := &rule.Subject{Key: "k_0123456789"}
	subject.Prepare(&rule.Secret{}, nil)
	tenants := make([]string, tenantCount)
	for i := range tenants {
		tenants[i] = fmt.Sprint("tenant-", i)
	}
	event := &limiter.Event{
		Subject: subject, Cost: 1,
		Decision: &limiter.Decision{Allowed: allowed, Rule: plan.ID, Scope: plan.Scope, Priority: rule.Normal},
		Rules:    []limiter.Outcome{{Rule: &plan, Limit: 1000, Remaining: 900}},
	}
	if allowed {
		event.Rules[0].Charged = 1
	} else {
		event.Decision.Reason = limiter.OverLimit
	}
	return func(i int) {
		subject.Tenant = tenants[i%tenantCount]
		recorder.RecordDecision(event)
	}
}

func TestRecordDecision_NoAllocationsInSteadyState(t *testing.T) {
	const tenantCount = 10_000
	f := newFixture(t)
	recordDecision := newDecisionSource(f.Recorder, tenantCount, true)
	recordDecisions := func(count int) {
		for i := range count {
			recordDecision(i)
		}
	}
	for range 3 {
		recordDecisions(20 * tenantCount)
		f.collectSums(map[string]int64{})
	}
	if allocations := testing.AllocsPerRun(3, func() { recordDecisions(tenantCount) }); allocations > 0 {
		t.Errorf("allocations in %d decisions = %.0f, expected 0", tenantCount, allocations)
	}
}

func BenchmarkRecordDecision(b *testing.B) {
	const decisionsPerSecond = 5_000_000
	for _, benchmark := range []struct {
		name        string
		tenantCount int
		allowed     bool
	}{{"1 tenant", 1, true}, {"1000 tenants", 1000, true}, {"100000 tenants", 100_000, true}, {"refused", 100_000, false}} {
		b.Run(benchmark.name, func(b *testing.B) {
			f := newFixture(b)
			recordDecision := newDecisionSource(f.Recorder, benchmark.tenantCount, benchmark.allowed)
			b.ReportAllocs()
			for i := 1; b.Loop(); i++ {
				recordDecision(i)
				if i%(decisionsPerSecond/2) == 0 {
					f.collector.CollectUsage(time.Now())
				}
				if i%decisionsPerSecond == 0 {
					f.collectSamples()
				}
			}
		})
	}
}
