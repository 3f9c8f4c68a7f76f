// Package testcluster runs Weir servers and workers as real processes, with default flags, and sends them checks.
package testcluster

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/rule/rulefile"
)

// Cluster is the servers and workers of one installation. They terminate with the test.
type Cluster struct {
	Servers, Workers []*Node

	t testing.TB
}

// New returns a cluster without nodes.
func New(t testing.TB) *Cluster { return &Cluster{t: t} }

// AddServer starts a server on the database at databaseURL.
func (c *Cluster) AddServer(databaseURL string) *Node {
	c.t.Helper()
	name := fmt.Sprint("server ", len(c.Servers)+1)
	server := c.StartNode(name, testenv.BuildBinary(c.t, "weir"), "serve", "--database", databaseURL)
	c.Servers = append(c.Servers, server)
	return server
}

// AddWorker starts a worker with an empty data directory.
func (c *Cluster) AddWorker(serverAddr, redisURL string, flags ...string) *Node {
	c.t.Helper()
	name := fmt.Sprint("worker ", len(c.Workers)+1)
	args := slices.Concat([]string{"--server", "http://" + serverAddr, "--redis", redisURL, "--data", c.t.TempDir()}, flags)
	worker := c.StartNode(name, testenv.BuildBinary(c.t, "limiterd"), args...)
	c.Workers = append(c.Workers, worker)
	return worker
}

// StartNode starts executable on a free address, without adding it to Servers or Workers.
func (c *Cluster) StartNode(name, executable string, args ...string) *Node {
	c.t.Helper()
	node := &Node{t: c.t, Name: name, Executable: executable, Addr: testenv.ReserveAddr(c.t), Args: args}
	node.Start()
	return node
}

// ListNodes returns the servers, then the workers.
func (c *Cluster) ListNodes() []*Node { return slices.Concat(c.Servers, c.Workers) }

// RuleList is the request and response body of /rules.
type RuleList struct {
	Revision int64       `json:"revision,omitempty"`
	Rules    []rule.Rule `json:"rules"`
}

// WorkerStatus is an entry of /workers.
type WorkerStatus struct {
	Revision int64
	Degraded bool
}

// WorkerList is the response body of /workers.
type WorkerList struct{ Workers []WorkerStatus }

// SetRules replaces all rules by rulesYAML, the value of "rules:" in a rule file. It returns the parsed rules
// once every worker enforces them.
func (c *Cluster) SetRules(rulesYAML string) []rule.Rule {
	c.t.Helper()
	rules, err := rulefile.Parse("rules.yaml", []byte("rules:"+rulesYAML))
	testenv.RequireNoError(c.t, err)
	_, err = c.Servers[0].Call(http.MethodPut, "/rules", RuleList{Rules: rules})
	testenv.RequireNoError(c.t, err)
	c.WaitUntilHealthy()
	return rules
}

// WaitUntilHealthy waits until every server lists every worker at the latest revision and not degraded.
func (c *Cluster) WaitUntilHealthy() {
	c.t.Helper()
	for _, server := range c.Servers {
		testenv.WaitUntil(c.t, server.Name+" lists every worker as healthy", func() bool {
			// After a failed call, the zero values do not compare equal.
			latest, _ := CallJSON[RuleList](server, http.MethodGet, "/rules", nil)
			actual, _ := CallJSON[WorkerList](server, http.MethodGet, "/workers", nil)
			return slices.Equal(actual.Workers, slices.Repeat([]WorkerStatus{{Revision: latest.Revision}}, len(c.Workers)))
		})
	}
}

// SumWorkerMetric returns the sum of a metric over all workers.
func (c *Cluster) SumWorkerMetric(name string) (sum int) {
	c.t.Helper()
	for _, worker := range c.Workers {
		sum += int(worker.ReadMetric(name))
	}
	return sum
}
