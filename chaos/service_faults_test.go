//go:build chaos

package chaos

import (
	"context"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/periodic"
	"github.com/weir-limiter/weir/internal/testcluster"
	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/rule"
)

const (
	// faultLatency is added in each direction. A round trip then exceeds the 100 ms strict timeout, and yet succeeds.
	faultLatency = 60 * time.Millisecond
	// maxGoroutineGrowth allows for idle connections in pools.
	maxGoroutineGrowth = 10
	// maxHeapGrowthMB allows for history and buffers.
	maxHeapGrowthMB = 16
)

// component is a process that can fail, with the proxies on its connections.
type component struct {
	name       string
	getProcess func() *testenv.Process
	// restart starts the process after it has exited.
	restart func()
	proxies []*testenv.FaultProxy
}

type fault struct {
	name   string
	inject func(component) (restore func())
	// makesUnresponsive is set if the component answers no client during the fault.
	makesUnresponsive bool
}

// faults has "killed" first, because a restart would hide what the other faults leak.
var faults = []fault{
	{"killed", func(c component) func() {
		c.getProcess().Kill()
		return c.restart
	}, true},
	{"frozen", func(c component) func() { return c.getProcess().Freeze() }, true},
	{"partitioned", injectOnProxies((*testenv.FaultProxy).Partition), false},
	{"delayed", injectOnProxies(func(p *testenv.FaultProxy) func() { return p.AddLatency(faultLatency) }), false},
	{"disk-full", func(c component) func() { return c.getProcess().FillDisk() }, false},
}

func injectOnProxies(inject func(*testenv.FaultProxy) func()) func(component) func() {
	return func(c component) func() {
		var restores []func()
		for _, proxy := range c.proxies {
			restores = append(restores, inject(proxy))
		}
		return func() {
			for _, restore := range restores {
				restore()
			}
		}
	}
}

// startProxiedSystem runs two servers and three workers, with a fault proxy on every connection.
func startProxiedSystem(t *testing.T) (*system, []component) {
	s := newSystem(t)
	postgres := testenv.StartPostgres(t)
	// Redis saves every second, so that a full disk affects it. It has no log file, because the file size limit
	// would terminate it on a write to one.
	redis := testenv.StartRedis(t, "--save", "1 1", "--logfile", os.DevNull)
	var toPostgres, toRedis, toServers []*testenv.FaultProxy
	for i := range 2 {
		toPostgres = append(toPostgres, testenv.StartFaultProxy(t, postgres.Addr))
		s.AddServer(strings.Replace(postgres.URL, postgres.Addr, toPostgres[i].Addr, 1))
	}
	for i := range workerCount {
		toRedis = append(toRedis, testenv.StartFaultProxy(t, redis.Addr))
		toServers = append(toServers, testenv.StartFaultProxy(t, s.Servers[i%2].Addr))
		s.addWorker(toServers[i].Addr, "redis://"+toRedis[i].Addr)
	}
	s.setRules(baselineRules + featureRules)
	s.fillDirectory()
	server, worker := s.Servers[0], s.Workers[0]
	return s, []component{
		{"worker", func() *testenv.Process { return worker.Process }, worker.Start, []*testenv.FaultProxy{toRedis[0], toServers[0]}},
		{"server", func() *testenv.Process { return server.Process }, server.Start, []*testenv.FaultProxy{toPostgres[0], toServers[0], toServers[2]}},
		{"redis", redis.Process, redis.Restart, toRedis},
		{"postgres", postgres.Process, postgres.Start, toPostgres},
	}
}

func TestFaults_EachComponent(t *testing.T) {
	s, components := startProxiedSystem(t)
	reportLeaks := s.recordResourceBaseline()
	for _, f := range faults {
		for _, c := range components {
			t.Run(c.name+"-"+f.name, func(t *testing.T) { s.runFault(t, c, f) })
		}
	}
	reportLeaks()
}

func (s *system) runFault(t *testing.T, c component, f fault) {
	countBefore := s.waitForCheckCount(0)
	l := s.startLoad(slices.Concat(baselineFlows, newFeatureFlows())...)
	stopRuleWrites := s.startRuleWrites()
	time.Sleep(500 * time.Millisecond)
	includeWorker := func() {}
	if c.name == "worker" && f.makesUnresponsive {
		includeWorker = l.excludeWorker(0)
	}
	restore := f.inject(c)
	time.Sleep(*faultDuration)
	restore()
	if c.getProcess().Exited() {
		// Postgres exits when it cannot write its write-ahead log. Weir's programs must not exit.
		report(t, c.name == "postgres", "the %s exited during the fault", c.name)
		c.restart()
	}
	includeWorker()
	restoredAt := time.Now()
	time.Sleep(time.Second)
	acknowledgedIDs := stopRuleWrites()
	s.WaitUntilHealthy()
	recoveryTime := time.Since(restoredAt)
	all := l.stop()

	all.filter(func(r result) bool { return r.flow != queuedFlow }).reportLatency(t, maxCheckLatency)
	all.reportFalseRefusals(t)
	all.reportFeatures(t)
	flood := all.selectFlow("flood")
	report(t, flood.countAdmitted() <= workerCount*flood.countReferenceAdmitted(),
		"a flood got %d, against the exact %d (at most that for each worker)", flood.countAdmitted(), flood.countReferenceAdmitted())
	s.reportLostWrites(t, acknowledgedIDs)
	report(t, recoveryTime < 30*time.Second, "all workers were healthy and on the latest rules within %s of the fault's end", recoveryTime.Round(100*time.Millisecond))
	if c.name == "worker" && f.name == "killed" {
		// The worker lost its last second of counts, so there is no total to wait for. The other reports must
		// arrive before the next fault reads its baseline.
		time.Sleep(3 * time.Second)
	} else {
		counted := s.waitForCheckCount(countBefore+len(all)) - countBefore
		report(t, counted == len(all), "/stats counts %d of %d checks", counted, len(all))
	}
	s.setRules(baselineRules + featureRules)
}

// startRuleWrites creates rules through every server. stop returns the ids of those that were acknowledged.
func (s *system) startRuleWrites() (stop func() []string) {
	ctx, cancel := context.WithTimeout(s.t.Context(), maxLoadDuration)
	acknowledgedIDs := make([][]string, len(s.Servers))
	var writers sync.WaitGroup
	for i, server := range s.Servers {
		writeRule := func() {
			id := newUniqueName("written")
			body := rule.Rule{ID: id, Scope: rule.ScopeUser, Limit: 1, Window: rule.FormatWindow(time.Second)}
			if _, err := server.Call(http.MethodPut, "/rules/"+id, body); err == nil {
				acknowledgedIDs[i] = append(acknowledgedIDs[i], id)
			}
		}
		writers.Go(func() { periodic.Run(ctx, 200*time.Millisecond, writeRule) })
	}
	return func() []string {
		cancel()
		writers.Wait()
		return slices.Concat(acknowledgedIDs...)
	}
}

func (s *system) reportLostWrites(t *testing.T, acknowledgedIDs []string) {
	lostCount := 0
	for _, server := range s.Servers {
		stored, err := testcluster.CallJSON[testcluster.RuleList](server, http.MethodGet, "/rules", nil)
		testenv.RequireNoError(t, err)
		for _, id := range acknowledgedIDs {
			if !slices.ContainsFunc(stored.Rules, func(r rule.Rule) bool { return r.ID == id }) {
				lostCount++
			}
		}
	}
	report(t, lostCount == 0 && len(acknowledgedIDs) > 0, "of %d acknowledged writes, %d are missing on a server", len(acknowledgedIDs), lostCount)
}

// waitForCheckCount returns the number of checks in /stats, once it reaches minCount or pollUntil times out.
func (s *system) waitForCheckCount(minCount int) (count int) {
	pollUntil(func() bool {
		stats, err := testcluster.CallJSON[struct{ Allowed, Refused int }](s.Servers[1], http.MethodGet, "/stats?last=1h", nil)
		count = stats.Allowed + stats.Refused
		return err == nil && count >= minCount
	})
	return count
}

// recordResourceBaseline reads the goroutines and heap of every node. reportLeaks compares them with the current ones.
func (s *system) recordResourceBaseline() (reportLeaks func()) {
	nodes := s.ListNodes()
	var goroutines, heapMB []float64
	for _, n := range nodes {
		goroutines = append(goroutines, n.ReadMetric("go_goroutines"))
		heapMB = append(heapMB, readLiveHeapMB(n))
	}
	return func() {
		testcluster.CloseIdleConnections()
		for i, n := range nodes {
			isAtBaseline := pollUntil(func() bool {
				return n.ReadMetric("go_goroutines") <= goroutines[i]+maxGoroutineGrowth && readLiveHeapMB(n) <= heapMB[i]+maxHeapGrowthMB
			})
			report(s.t, isAtBaseline, "%s went from %.0f to %.0f goroutines, and from %.1f to %.1f MB of live heap",
				n.Name, goroutines[i], n.ReadMetric("go_goroutines"), heapMB[i], readLiveHeapMB(n))
		}
	}
}
