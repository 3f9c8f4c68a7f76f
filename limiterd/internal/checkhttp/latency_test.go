package checkhttp

import (
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiterd/internal/testclient"
)

func TestObserveLatency_OmitsQueuedChecks(t *testing.T) {
	const rules = `rules: [{id: paced, scope: global, algorithm: gcra, limit: 100, window: 1s, queue: {max_wait: 1s}}]`
	for body, handler := range map[string]func(*Server, *exchange) error{
		`{}`:              (*Server).handleCheck,
		`{"checks":[{}]}`: (*Server).handleBatch,
	} {
		synctest.Test(t, func(t *testing.T) {
			var latencies []time.Duration
			server := &Server{config: Config{
				Limiter:        testclient.NewLimiter(t, rules),
				ObserveLatency: func(latency time.Duration) { latencies = append(latencies, latency) },
			}}
			pipe, _ := net.Pipe()
			startedAt := time.Now()
			for range 2 {
				x := &exchange{RequestCtx: &fasthttp.RequestCtx{}} // the first check of an exchange is sampled
				x.Init2(&connection{Conn: pipe, watchdog: &server.watchdog}, nil, false)
				x.context = checkContext{exchange: x}
				x.Request.SetBodyString(body)
				testenv.RequireNoError(t, handler(server, x))
			}
			if waited := time.Since(startedAt); waited == 0 || !slices.Equal(latencies, []time.Duration{0}) {
				t.Errorf("%s: latencies = %v after a wait of %s, expected [0s] after a wait", body, latencies, waited)
			}
		})
	}
}
