// Package demo provides the example rules of `weir up --demo`, and synthetic traffic that exercises them.
package demo

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"io"
	"log/slog"
	"math"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/weir-limiter/weir/internal/periodic"
	"github.com/weir-limiter/weir/limiter"
	weirclient "github.com/weir-limiter/weir/limiter/client"
	"github.com/weir-limiter/weir/limiter/wire"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/rule/rulefile"
)

const (
	// sendInterval gives 20 batches for each one-second point of the console's charts.
	sendInterval = 50 * time.Millisecond
	// checkTimeout only keeps a stalled worker from blocking a source forever.
	checkTimeout = 5 * time.Second
)

//go:embed rules.yaml
var rulesFile []byte

// TenantsFile is an import file with the tenants of the traffic.
//
//go:embed tenants.csv
var TenantsFile []byte

// LoadRules returns the example rules.
func LoadRules() []rule.Rule {
	rules, err := rulefile.Parse("rules.yaml", rulesFile)
	if err != nil {
		panic(err) // the file is embedded, and a test parses it
	}
	return rules
}

// SendTraffic sends a few hundred checks per second to workerURL until ctx is done. checkToken may be empty.
func SendTraffic(ctx context.Context, workerURL, checkToken string) {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: len(sources)}, Timeout: checkTimeout}
	defer client.CloseIdleConnections()
	var backendTraffic sync.WaitGroup
	defer backendTraffic.Wait()
	config := weirclient.Config{Workers: []string{workerURL}, Token: checkToken, Timeout: checkTimeout, Logger: slog.New(slog.DiscardHandler)}
	if worker, err := weirclient.New(config); err == nil {
		backendTraffic.Go(func() {
			defer worker.Close()
			generateBackendTraffic(ctx, worker)
		})
	}
	generateTraffic(ctx, func(check limiter.Request) {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, workerURL+"/check", bytes.NewReader(wire.AppendCheck(nil, &check)))
		if err != nil {
			return
		}
		request.Header.Set("Authorization", "Bearer "+checkToken)
		if response, err := client.Do(request); err == nil {
			_, _ = io.Copy(io.Discard, response.Body)
			_ = response.Body.Close()
		}
	})
}

// generateTraffic runs every source on its own goroutine until ctx is done.
func generateTraffic(ctx context.Context, send func(limiter.Request)) {
	var goroutines sync.WaitGroup
	start := time.Now()
	for _, source := range sources {
		goroutines.Go(func() {
			dueCount := 0.0
			periodic.Run(ctx, sendInterval, func() {
				jitter := 2 * rand.Float64() // has a mean of 1
				dueCount += source.rate(time.Since(start).Seconds()) * sendInterval.Seconds() * jitter
				for ; dueCount >= 1; dueCount-- {
					send(source.newRequest())
				}
			})
		})
	}
	goroutines.Wait()
}

// rateFunc returns requests per second at a time since the start, in seconds.
type rateFunc func(seconds float64) float64

// trafficSource is one kind of caller.
type trafficSource struct {
	rate       rateFunc
	newRequest func() limiter.Request
}

var sources = []trafficSource{
	{newSineRate(55, 170), newCustomerTraffic("enterprise", "northwind", "northwind", "halcyon")},
	{newSineRate(22, 110), newCustomerTraffic("pro", "bluebird")},
	{newSineRate(26, 130), newCustomerTraffic("pro", "kestrel", "kestrel", "lumen", "orchard")},
	{newSineRate(18, 90), newCustomerTraffic("free", "pebble", "quill", "tinker", "juniper", "mosaic", "fathom")},
	{newSineRate(8, 200), newScriptTraffic("northwind", "enterprise", http.MethodPost, "/v1/payments/callback")},
	// A tenant on the free plan that sends three times its limit.
	{newSineRate(30, 45), newScriptTraffic("scrapeworks", "free", http.MethodGet, "/v1/products")},
	// Exports that overload the API for a quarter of every minute.
	{burst{base: 6, peak: 260, period: 60, start: 10, duration: 15}.computeRate, newScriptTraffic("halcyon", "enterprise", http.MethodGet, "/v1/exports/orders")},
	// Scripts that exceed the limits of one key, one user and one endpoint.
	{burst{base: 0, peak: 55, period: 90, start: 35, duration: 20}.computeRate, newScriptTraffic("northwind", "enterprise", http.MethodGet, "/v1/orders")},
	{burst{base: 1, peak: 8, period: 50, start: 5, duration: 12}.computeRate, newScriptTraffic("lumen", "pro", http.MethodGet, "/v1/search")},
	{burst{base: 2, peak: 10, period: 70, start: 20, duration: 15}.computeRate, newScriptTraffic("orchard", "pro", http.MethodGet, "/v1/reports/revenue")},
	// Calls to a language model, which spend tokens.
	{newSineRate(3, 75), newAssistantRequest},
	// Ordinary sign-ins, and password guessing from three addresses.
	{newSineRate(1, 60), newLoginTraffic("198.51.100.", 250)},
	{burst{base: 1, peak: 14, period: 80, start: 3, duration: 25}.computeRate, newLoginTraffic("203.0.113.", 3)},
}

// newSineRate varies by 20% around mean, with a period in seconds.
func newSineRate(mean, period float64) rateFunc {
	return func(seconds float64) float64 { return mean * (1 + 0.2*math.Sin(2*math.Pi*seconds/period)) }
}

// burst is a rate that rises from base to peak once per period, at start, for duration. Times are in seconds.
type burst struct{ base, peak, period, start, duration float64 }

func (b burst) computeRate(seconds float64) float64 {
	const rampSeconds = 2
	elapsed := math.Mod(seconds, b.period) - b.start
	fraction := max(0, min(1, elapsed/rampSeconds, (b.duration-elapsed)/rampSeconds))
	return b.base + (b.peak-b.base)*fraction
}

// newCustomerTraffic picks a random tenant, user and endpoint for each request. A repeated tenant is more likely.
func newCustomerTraffic(tier string, tenants ...string) func() limiter.Request {
	const usersPerTenant = 40
	endpoints := []string{"/v1/orders", "/v1/orders", "/v1/products", "/v1/products", "/v1/customers", "/v1/search"}
	return func() limiter.Request {
		return newRequest(tenants[rand.N(len(tenants))], tier, 1+rand.N(usersPerTenant), http.MethodGet, endpoints[rand.N(len(endpoints))])
	}
}

// newScriptTraffic repeats one request, as a user who is in no customer traffic.
func newScriptTraffic(tenant, tier, method, endpoint string) func() limiter.Request {
	request := newRequest(tenant, tier, 100+len(endpoint), method, endpoint)
	return func() limiter.Request { return request }
}

func newRequest(tenant, tier string, userNumber int, method, endpoint string) limiter.Request {
	const usersPerKey = 4
	var seed rule.Secret // the zero secret gives realistic keys that are the same in every run
	return limiter.Request{
		Tenant:   tenant,
		Tier:     tier,
		Method:   method,
		Endpoint: endpoint,
		User:     fmt.Sprintf("user-%d", userNumber),
		IP:       fmt.Sprintf("192.0.2.%d", userNumber+len(tenant)),
		Key:      fmt.Sprintf("sk_demo_%016x", seed.Digest(fmt.Sprint(tenant, userNumber/usersPerKey)).Lo),
	}
}

func newLoginTraffic(networkPrefix string, addressCount int) func() limiter.Request {
	return func() limiter.Request {
		return limiter.Request{IP: fmt.Sprint(networkPrefix, 1+rand.N(addressCount)), Method: http.MethodPost, Endpoint: "/login"}
	}
}

// newAssistantRequest asks the small model twice as often as the large one, and so exceeds only its limit.
func newAssistantRequest() limiter.Request {
	request := newRequest("kestrel", "pro", 1+rand.N(40), http.MethodPost, "/v1/assistant")
	request.Attributes = []limiter.Attribute{{Name: "model", Value: []string{"small", "small", "large"}[rand.N(3)]}}
	request.Units = limiter.Units{{Name: "tokens", Amount: 100 + rand.Int64N(1400)}}
	return request
}
