//go:build chaos

package chaos

import (
	"slices"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/testcluster"
	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
)

const (
	workerCount = 3
	megabyte    = 1 << 20
)

// system is a cluster with a reference limiter to compare it with.
type system struct {
	*testcluster.Cluster
	t *testing.T
	// reference is an exact, central limiter with the same rules. It decides every check as it is sent.
	reference *limiter.Limiter
}

func newSystem(t *testing.T) *system { return &system{Cluster: testcluster.New(t), t: t} }

// startSystem runs one server, and workerCount workers that share the Redis at redisURL.
func startSystem(t *testing.T, redisURL, rulesYAML string) *system {
	s := newSystem(t)
	server := s.AddServer(testenv.CreateDatabase(t))
	for range workerCount {
		s.addWorker(server.Addr, redisURL)
	}
	s.setRules(rulesYAML)
	return s
}

// addWorker starts a worker with flags and those of -worker-flags.
func (s *system) addWorker(serverAddr, redisURL string, flags ...string) *testcluster.Node {
	return s.AddWorker(serverAddr, redisURL, slices.Concat(flags, strings.Fields(*workerFlags))...)
}

// setRules replaces the rules of the cluster and resets the reference limiter.
func (s *system) setRules(rulesYAML string) {
	s.t.Helper()
	reference := limiter.New(limiter.Config{MaxKeys: 100_000})
	s.t.Cleanup(func() { _ = reference.Close(s.t.Context()) }) // Close fails only with a store.
	rules := s.SetRules(rulesYAML)
	for i := range rules {
		rules[i].Queue = nil // A wait would block the load generator.
	}
	testenv.RequireNoError(s.t, reference.SetRules(rules...))
	s.reference = reference
}

// readLiveHeapMB returns the heap that the last garbage collection retained, derived from the next target.
func readLiveHeapMB(n *testcluster.Node) float64 {
	return n.ReadMetric("go_memstats_next_gc_bytes") / (1 + n.ReadMetric("go_gc_gogc_percent")/100) / megabyte
}

func readResidentMB(n *testcluster.Node) float64 {
	return n.ReadMetric("process_resident_memory_bytes") / megabyte
}
