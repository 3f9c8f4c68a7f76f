package demo

import (
	"context"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/guard"
)

// The image service serves 100 requests a second, and 50 during a slowdown. The demand is between the two.
const (
	backendServers     = 16
	backendServiceTime = 160 * time.Millisecond
	backendDemand      = 70

	slowdownPeriod, slowdownStart, slowdownDuration = 120 * time.Second, 20 * time.Second, 40 * time.Second
)

// imageService is a simulated pool of servers with a queue.
type imageService struct {
	startedAt time.Time

	mu sync.Mutex
	// freeAt has the time at which each server finishes its last request.
	freeAt [backendServers]time.Time
}

// schedule returns the latency of a request that arrives now.
func (s *imageService) schedule() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, servers := time.Now(), s.freeAt[:]
	if phase := now.Sub(s.startedAt)%slowdownPeriod - slowdownStart; phase >= 0 && phase < slowdownDuration {
		servers = servers[:backendServers/2]
	}
	first := slices.Index(servers, slices.MinFunc(servers, time.Time.Compare))
	latency := max(servers[first].Sub(now), 0) + backendServiceTime*3/4 + rand.N(backendServiceTime/2)
	servers[first] = now.Add(latency)
	return latency
}

// generateBackendTraffic sends requests through l to an imageService, and settles them, until ctx is done.
func generateBackendTraffic(ctx context.Context, l guard.Limiter) {
	service := &imageService{startedAt: time.Now()}
	var requests sync.WaitGroup
	defer requests.Wait()
	for sleep(ctx, time.Duration(rand.ExpFloat64()/backendDemand*float64(time.Second))) {
		requests.Go(func() {
			g := guard.Acquire(l)
			defer g.Release()
			err := g.Check(ctx, &limiter.Request{Tenant: "gallery", Method: http.MethodGet, Endpoint: "/v1/thumbnails/small"})
			if err == nil && g.Decision.Allowed && sleep(ctx, service.schedule()) {
				g.Admit(ctx, new(guard.Admission))
				g.Settle(http.StatusOK)
			}
		})
	}
}

// sleep reports false if ctx is done first.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}
