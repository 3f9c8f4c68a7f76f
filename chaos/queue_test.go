//go:build chaos

package chaos

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/testenv"
)

// queueClient sends requests to the proxies in turn, and records the durations of the admitted ones by tenant.
type queueClient struct {
	proxyURLs []string
	requests  sync.WaitGroup
	sentCount int

	mu        sync.Mutex
	durations map[string][]time.Duration
}

func (c *queueClient) startRequest(t *testing.T, path, tenant string) {
	c.sentCount++
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, c.proxyURLs[c.sentCount%len(c.proxyURLs)]+path, nil)
	testenv.RequireNoError(t, err)
	request.Header.Set("X-Tenant", tenant)
	c.requests.Go(func() {
		sentAt := time.Now()
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Error(err)
			return
		}
		_, _ = io.Copy(io.Discard, response.Body)
		_ = response.Body.Close()
		if response.StatusCode == http.StatusOK {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.durations[tenant] = append(c.durations[tenant], time.Since(sentAt))
		}
	})
}

// Both rules admit 100 requests a second.
func TestQueue_ServesBurstAndQuietTenant(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(50 * time.Millisecond) }))
	defer upstream.Close()
	s := newSystem(t)
	server, redisURL := s.AddServer(testenv.CreateDatabase(t)), testenv.StartRedis(t).URL
	var proxyURLs []string
	for range workerCount {
		addr := testenv.ReserveAddr(t)
		s.addWorker(server.Addr, redisURL, "--upstream", upstream.URL, "--proxy-listen", addr, "--trusted-proxy", "127.0.0.1", "--tenant-from", "header:X-Tenant")
		proxyURLs = append(proxyURLs, "http://"+addr)
	}
	s.SetRules(`
  - {id: rate, scope: global, match: {endpoint: /rate}, limit: 100, burst: 10, window: 1s, queue: {max_wait: 2s}}
  - {id: slots, scope: global, match: {endpoint: /slots}, algorithm: concurrency, limit: 5, window: 30s, queue: {max_wait: 2s}}`)

	for _, path := range []string{"/rate", "/slots"} {
		const burstSize, quietCount = 120, 20
		c := &queueClient{proxyURLs: proxyURLs, durations: map[string][]time.Duration{}}
		for range burstSize {
			c.startRequest(t, path, "burst")
		}
		c.requests.Wait()
		report(t, len(c.durations["burst"]) == burstSize, "%s: %d of a burst of %d were served (all)", path, len(c.durations["burst"]), burstSize)

		for tenant, factor := range map[string]int{"quiet-2": 2, "quiet-6": 6} {
			began := time.Now()
			for i := range 200 * factor {
				time.Sleep(time.Duration(i)*10*time.Millisecond/time.Duration(factor) - time.Since(began))
				c.startRequest(t, path, "noisy")
				if i%(10*factor) == 0 {
					c.startRequest(t, path, tenant)
				}
			}
			c.requests.Wait()
			durations := slices.Sorted(slices.Values(c.durations[tenant]))
			report(t, len(durations) == quietCount, "%s: beside %d times the limit, %d of a quiet tenant's %d were served (all)", path, factor, len(durations), quietCount)
			if len(durations) > 0 {
				median := durations[len(durations)/2].Round(time.Millisecond)
				report(t, median <= 200*time.Millisecond, "%s: they took %s at the median, of which the upstream 50ms (at most 200ms)", path, median)
			}
		}
	}
}
