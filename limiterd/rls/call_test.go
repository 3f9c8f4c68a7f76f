package rls

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"testing"
	"time"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/proto"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/redisstore"
	"github.com/weir-limiter/weir/rule"
)

func startWithRedis(t *testing.T, redisURL string, rules ...string) *testClient {
	t.Helper()
	store, err := redisstore.Open(redisURL)
	requireNoError(t, err)
	t.Cleanup(func() { _ = store.Close() })
	config := limiter.Config{Store: store, Secret: rule.SecretFrom("rls"), StoreTimeout: time.Hour, StrictTimeout: time.Hour}
	return startServer(t, newLimiter(t, config, rules...), Config{})
}

func TestShouldRateLimit_HitsAddend(t *testing.T) {
	c := startWithRules(t, perTenant)
	request := newRequest(newDescriptor("tenant", "acme"), newDescriptorWithHits(1, "tenant", "globex"))
	request.HitsAddend = 4
	c.expect(request, codeOK, 6, 9)
	c.expect(newRequest(newDescriptorWithHits(0, "tenant", "acme")), codeOK, 6)
	neverFits := c.expect(newRequest(newDescriptorWithHits(math.MaxUint64, "tenant", "initech")), codeOverLimit)
	expectEqual(t, "Retry-After", getHeader(neverFits, "Retry-After"), "")
	for _, step := range []struct {
		hits      uint64
		remaining uint32
	}{{0, 6}, {3, 9}, {math.MaxUint64, 10}} {
		refund := newDescriptorWithHits(step.hits, "tenant", "acme")
		refund.IsNegativeHits = true
		c.expect(newRequest(refund), codeOK, step.remaining)
	}
}

// countAdmittedWithReportedCost sends 8 requests as Envoy does with apply_on_stream_done: a check with cost 0 and,
// if that passes, a report of 300. It rotates over the clients.
func countAdmittedWithReportedCost(t *testing.T, tenant string, clients ...*testClient) (admitted int) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for i := range 8 {
		c := clients[i%len(clients)]
		response, err := c.send(ctx, newRequest(newDescriptorWithHits(0, "tenant", tenant)))
		requireNoError(t, err)
		if response.GetOverallCode() == codeOK {
			admitted++
			_, err = c.send(ctx, newRequest(newDescriptorWithHits(300, "tenant", tenant)))
			requireNoError(t, err)
		}
	}
	return admitted
}

func TestShouldRateLimit_CostReportedAfterwardsExhaustsBudget(t *testing.T) {
	imported := startWithImport(t, "key: tenant, rate_limit: {unit: day, requests_per_unit: 1000}")
	expectEqual(t, "imported: admitted", countAdmittedWithReportedCost(t, "acme", imported), 4)

	redis := testenv.StartRedis(t)
	for _, algorithm := range []string{"token_bucket", "fixed_window", "sliding_window", "sliding_log"} {
		fields := "id: " + algorithm + ", scope: tenant, limit: 1000, window: 366d, algorithm: " + algorithm
		expectEqual(t, algorithm+" in process: admitted", countAdmittedWithReportedCost(t, "acme", startWithRules(t, fields)), 4)
		auto := startWithRedis(t, redis.URL, fields)
		expectEqual(t, algorithm+" auto: admitted", countAdmittedWithReportedCost(t, "acme", auto), 4)
		fields += ", consistency: strict"
		first := startWithRedis(t, redis.URL, fields)
		second := startWithRedis(t, redis.URL, fields)
		expectEqual(t, algorithm+" strict: admitted", countAdmittedWithReportedCost(t, "globex", first, second), 4)
	}
}

func TestShouldRateLimit_RejectedCallByQuotaMode(t *testing.T) {
	for _, test := range []struct {
		name              string
		mode              quotaMode
		hits              uint64
		expectedRemaining uint32
	}{
		{"default, cost 1", modeDefault, 1, 10},
		{"default, cost 3", modeDefault, 3, 7},
		{"CHECK_AND_CONSUME", modeCheckAndConsume, 3, 10},
		{"CHECK", modeCheck, 3, 10},
		{"CONSUME, cost 1", modeConsume, 1, 9},
		{"CONSUME, cost 3", modeConsume, 3, 7},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := startWithRules(t, perTenant, "id: block, scope: user, limit: 0, window: 1s")
			request := newRequestInMode(test.mode, newDescriptorWithHits(test.hits, "tenant", "acme"), newDescriptor("user", "pat"))
			response := c.expect(request, codeOverLimit, test.expectedRemaining, 0)
			expectCodes(t, response, codeOK, codeOverLimit)
			c.expect(newRequest(newDescriptorWithHits(0, "tenant", "acme")), codeOK, test.expectedRemaining)

			var mirrored []byte
			if test.mode != modeDefault {
				mirrored = encodeVarintField(8, uint64(test.mode))
			}
			if actual := response.ProtoReflect().GetUnknown(); !bytes.Equal(actual, mirrored) {
				t.Errorf("encoded quota_mode = %x, expected %x", actual, mirrored)
			}
		})
	}
}

func TestShouldRateLimit_CheckThenConsumePastLimit(t *testing.T) {
	c := startWithRules(t, "id: r, scope: tenant, limit: 10, window: 1d, algorithm: fixed_window")
	six := newDescriptorWithHits(6, "tenant", "acme")
	c.expect(newRequestInMode(modeCheck, six), codeOK, 10)
	c.expect(newRequestInMode(modeConsume, six), codeOK, 4)
	c.expect(newRequestInMode(modeCheck, six), codeOverLimit)
	c.expect(newRequestInMode(modeCheck, newDescriptor("tenant", "acme")), codeOK, 4)
	response := c.expect(newRequestInMode(modeConsume, six), codeOverLimit, 0)
	expectEqual(t, "RateLimit-Remaining", getHeader(response, "RateLimit-Remaining"), "0")
	c.expect(newRequestInMode(modeCheck, newDescriptor("tenant", "acme")), codeOverLimit)
}

func TestShouldRateLimit_ShedCallIsNotCharged(t *testing.T) {
	c := startWithRules(t, "id: r, scope: global, purpose: capacity, limit: 10, window: 100d")
	c.expect(newRequest(newDescriptorWithHits(7, "priority", "critical")), codeOK)
	expectBodyContains(t, c.expect(newRequest(newDescriptorWithHits(5, "priority", "low")), codeOverLimit), `"shed"`)
	c.expect(newRequest(newDescriptorWithHits(0, "priority", "critical")), codeOK, 3)
}

func TestShouldRateLimit_TooAmbiguousPathIsRejected(t *testing.T) {
	c := startWithRules(t, perTenant)
	response := c.expect(newRequest(newDescriptor("tenant", "acme"), newDescriptor(":path", `/a;b%3B/%2F\%5C`)), codeOverLimit)
	expectCodes(t, response, codeOK, codeOverLimit)
	expectBodyContains(t, response, "the path is ambiguous")
}

// The limiter would wait an hour for Redis, so only the call's deadline can produce a reply in time.
func TestShouldRateLimit_FailClosedRejectsBeforeDeadline(t *testing.T) {
	redis := testenv.StartRedis(t)
	c := startWithRedis(t, redis.URL, perTenant+", purpose: abuse")
	acme := newDescriptor("tenant", "acme")
	c.expect(newRequest(acme), codeOK)
	redis.Freeze()
	defer redis.Thaw()
	refund := newDescriptor("tenant", "other")
	refund.IsNegativeHits = true
	withDeadline, cancel := context.WithTimeout(t.Context(), 4*time.Second)
	defer cancel()
	for _, test := range []struct {
		ctx     context.Context
		request *rlsv3.RateLimitRequest
	}{
		{withDeadline, newRequest(acme)},
		{t.Context(), newRequest(acme)},
		{t.Context(), newRequest(refund, acme)},
		{t.Context(), newRequest(newDescriptorWithHits(2, "tenant", "acme"))},
	} {
		response, err := c.send(test.ctx, test.request)
		requireNoError(t, err)
		expectEqual(t, "overall_code", response.GetOverallCode(), codeOverLimit)
		expectBodyContains(t, response, "store_unavailable")
	}
}

// BenchmarkCall measures a call without gRPC itself.
func BenchmarkCall(b *testing.B) {
	l := newLimiter(b, limiter.Config{},
		"id: key, scope: key, limit: 1e12, window: 1s", "id: user, scope: user, limit: 1e12, window: 1s",
		"id: session, scope: route, per: [session], limit: 1e12, window: 1s", "id: tenant, scope: tenant, limit: 1e12, window: 1s")
	key := newDescriptor("key", "k_1")
	for _, request := range []*rlsv3.RateLimitRequest{
		newRequest(key),
		newRequest(key, newDescriptor("user", "pat"), newDescriptor("session", "s_1"), newDescriptor("tenant", "acme")),
	} {
		b.Run(fmt.Sprint(len(request.GetDescriptors()), " descriptors"), func(b *testing.B) {
			var c call
			c.request.message, _ = proto.Marshal(request)
			b.ReportAllocs()
			for b.Loop() {
				if err := c.decide(shortenDeadline(b.Context()), l); err != nil {
					b.Fatal(err)
				}
				c.encodeResponse(0)
			}
		})
	}
}
