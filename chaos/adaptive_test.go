//go:build chaos

package chaos

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/weir-limiter/weir/internal/testenv"
)

const (
	poolServers     = 16
	poolServiceTime = 60 * time.Millisecond
	// poolDemand is three times the pool's capacity, per second. A tenth of it has high priority.
	poolDemand = 3 * poolServers * int(time.Second) / int(poolServiceTime)
	// The limit has convergenceTime to adapt, and is then measured for measurementTime.
	convergenceTime, measurementTime = 10 * time.Second, 2500 * time.Millisecond
)

// upstreamPool serves a fixed number of requests at once, and queues the others in order. A request takes
// 1/servers of the semaphore, so that the number of servers can change.
type upstreamPool struct {
	semaphore *semaphore.Weighted

	mu      sync.Mutex
	servers int64
}

const poolWeight = 4 * poolServers

func (p *upstreamPool) resize(servers int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.servers = servers
}

func (p *upstreamPool) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	weight := poolWeight / p.servers
	p.mu.Unlock()
	if p.semaphore.Acquire(r.Context(), weight) == nil {
		time.Sleep(poolServiceTime)
		p.semaphore.Release(weight)
	}
}

// proxyResponse is the outcome of one request through a proxy. status is 0 after an error.
type proxyResponse struct {
	isHigh           bool
	status           int
	sentAt, duration time.Duration
}

// sendThroughProxies sends poolDemand to path for duration, open loop.
func sendThroughProxies(client *http.Client, proxyURLs []string, path string, duration time.Duration) (responses []proxyResponse) {
	var mu sync.Mutex
	var requests sync.WaitGroup
	began := time.Now()
	for sentAt := time.Duration(0); sentAt < duration; sentAt += time.Duration(rand.ExpFloat64() / float64(poolDemand) * 1e9) {
		time.Sleep(sentAt - time.Since(began))
		requests.Go(func() {
			result := proxyResponse{isHigh: rand.N(10) == 0, sentAt: sentAt}
			url := proxyURLs[rand.N(len(proxyURLs))] + path
			if result.isHigh {
				url += "checkout"
			}
			if response, err := client.Get(url); err == nil {
				_, _ = io.Copy(io.Discard, response.Body)
				_ = response.Body.Close()
				result.status = response.StatusCode
			}
			result.duration = time.Since(began) - sentAt
			mu.Lock()
			defer mu.Unlock()
			responses = append(responses, result)
		})
	}
	requests.Wait()
	return responses
}

// reportProtection evaluates the measurementTime that starts at from.
func reportProtection(t *testing.T, name string, responses []proxyResponse, from time.Duration, servers int64) {
	isMeasured := func(at time.Duration) bool { return at >= from && at < from+measurementTime }
	var latencies []time.Duration
	var highCount, highLosses int
	for _, r := range responses {
		if r.status == http.StatusOK && isMeasured(r.sentAt+r.duration) {
			latencies = append(latencies, r.duration)
		}
		if r.isHigh && isMeasured(r.sentAt) {
			highCount++
			if r.status != http.StatusOK {
				highLosses++
			}
		}
	}
	goodput := toPercent(len(latencies), int(time.Duration(servers)*measurementTime/poolServiceTime))
	report(t, goodput >= 90, "%s: goodput was %.1f%% of the capacity (at least 90)", name, goodput)
	if len(latencies) == 0 {
		return
	}
	slices.Sort(latencies)
	inflation := float64(latencies[len(latencies)*99/100]) / float64(poolServiceTime)
	report(t, inflation <= 3, "%s: the admitted p99 was %.2f times the service time (at most 3)", name, inflation)
	report(t, toPercent(highLosses, highCount) < 1, "%s: high lost %d of %d (under 1%%)", name, highLosses, highCount)
}

// Both scenarios run at once, each with its own rule and pool.
func TestAdaptive_ProtectsUpstreamPool(t *testing.T) {
	scenarios := []struct {
		id                    string
		limit, changedServers int64
		responses             []proxyResponse
	}{
		{id: "too-high", limit: 10 * poolServers, changedServers: poolServers / 2},
		{id: "too-low", limit: poolServers / 10, changedServers: 2 * poolServers},
	}
	mux := http.NewServeMux()
	upstream := httptest.NewServer(mux)
	defer upstream.Close()
	s := newSystem(t)
	server, redisURL := s.AddServer(testenv.CreateDatabase(t)), testenv.StartRedis(t).URL
	var proxyURLs []string
	for range workerCount {
		addr := testenv.ReserveAddr(t)
		s.addWorker(server.Addr, redisURL, "--upstream", upstream.URL, "--proxy-listen", addr)
		proxyURLs = append(proxyURLs, "http://"+addr)
	}
	var rulesYAML strings.Builder
	for _, scenario := range scenarios {
		fmt.Fprintf(&rulesYAML, `
  - {id: %[1]s, scope: global, purpose: capacity, match: {endpoint: "/%[1]s/**"}, algorithm: concurrency, limit: %d, window: 30s,
     adaptive: {min: 1, max: 1000}, priorities: [{match: {endpoint: /%[1]s/checkout}, priority: high}]}`, scenario.id, scenario.limit)
	}
	s.SetRules(rulesYAML.String())

	const phase = convergenceTime + measurementTime
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1000}, Timeout: convergenceTime}
	defer client.CloseIdleConnections()
	var running sync.WaitGroup
	for i := range scenarios {
		scenario := &scenarios[i]
		pool := &upstreamPool{semaphore: semaphore.NewWeighted(poolWeight), servers: poolServers}
		path := "/" + scenario.id + "/"
		mux.Handle(path, pool)
		time.AfterFunc(phase, func() { pool.resize(scenario.changedServers) })
		running.Go(func() { scenario.responses = sendThroughProxies(client, proxyURLs, path, 2*phase) })
	}
	running.Wait()
	for _, scenario := range scenarios {
		reportProtection(t, fmt.Sprint("from a limit of ", scenario.limit), scenario.responses, convergenceTime, poolServers)
		change := fmt.Sprintf("from %d to %d servers", poolServers, scenario.changedServers)
		reportProtection(t, change, scenario.responses, phase+convergenceTime, scenario.changedServers)
	}
	waitCount := s.SumWorkerMetric("weir_store_waits_total")
	report(t, waitCount == 0, "%d checks waited for Redis", waitCount)
}
