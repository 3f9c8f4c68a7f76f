package testcluster

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/testenv"
)

const (
	// AdminToken is that of [Node.Call].
	AdminToken = "the-admin-token-of-the-test-cluster"
	// WorkerToken is accepted by every server.
	WorkerToken = "the-worker-token-of-the-test-cluster"

	// MaxIdleConnections is the number of connections to one node that are kept for reuse.
	MaxIdleConnections = 256
)

var client = &http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{MaxIdleConnsPerHost: MaxIdleConnections}}

// CloseIdleConnections closes the idle connections to all nodes.
func CloseIdleConnections() { client.CloseIdleConnections() }

// Node is a server or worker process.
type Node struct {
	*testenv.Process
	Name, Addr string
	// Executable and Args take effect at the next [Node.Start].
	Executable string
	Args       []string

	t testing.TB
}

// Start runs the process, at the same address as before if it has exited, and waits until it is ready.
func (n *Node) Start() {
	n.t.Helper()
	env := []string{"WEIR_ADMIN_TOKEN=" + AdminToken, "WEIR_WORKER_TOKEN=" + WorkerToken}
	n.Process = testenv.StartEnv(n.t, env, n.Executable, slices.Concat(n.Args, []string{"--listen", n.Addr})...)
	n.WaitUntilReady()
}

// WithAddr returns a node for another listener of the same process.
func (n *Node) WithAddr(addr string) *Node {
	other := *n
	other.Addr = addr
	return &other
}

// WaitUntilReady waits until /readyz succeeds.
func (n *Node) WaitUntilReady() {
	n.t.Helper()
	testenv.WaitUntil(n.t, n.Name+" is ready", func() bool {
		if n.Exited() {
			n.t.Fatalf("%s exited during startup: %v", n.Name, n.Wait())
		}
		_, err := n.Call(http.MethodGet, "/readyz", nil)
		return err == nil
	})
}

// Call sends body as JSON with the admin token. A status of 300 or more, other than 429, is an error.
func (n *Node) Call(method, path string, body any) (reply []byte, err error) {
	var encoded []byte
	if body != nil {
		if encoded, err = json.Marshal(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequest(method, "http://"+n.Addr+path, bytes.NewReader(encoded))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+AdminToken)
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err = io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices && response.StatusCode != http.StatusTooManyRequests {
		return nil, fmt.Errorf("%s %s on %s: %s: %s", method, path, n.Name, response.Status, reply)
	}
	return reply, err
}

// CallJSON is [Node.Call] with a decoded reply.
func CallJSON[Reply any](n *Node, method, path string, body any) (reply Reply, err error) {
	encoded, err := n.Call(method, path, body)
	if err == nil {
		err = json.Unmarshal(encoded, &reply)
	}
	return reply, err
}

// GetJSON returns the decoded reply to a GET request, which must succeed.
func GetJSON[Reply any](n *Node, path string) Reply {
	n.t.Helper()
	reply, err := CallJSON[Reply](n, http.MethodGet, path, nil)
	testenv.RequireNoError(n.t, err)
	return reply
}

// ReadMetric returns the value of a series that has no labels.
func (n *Node) ReadMetric(name string) float64 {
	n.t.Helper()
	page, err := n.Call(http.MethodGet, "/metrics", nil)
	testenv.RequireNoError(n.t, err)
	for line := range strings.Lines(string(page)) {
		if text, found := strings.CutPrefix(line, name+" "); found {
			value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
			testenv.RequireNoError(n.t, err)
			return value
		}
	}
	n.t.Fatalf("%s has no metric %s", n.Name, name)
	return 0
}
