package rls

import (
	"math"
	"strings"
	"testing"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/weir-limiter/weir/rule"
)

func TestResponse_HeadersAndBody(t *testing.T) {
	// The long id makes the status longer than 127 bytes, whose length takes two bytes.
	c := startWithRules(t, perTenant, "id: "+strings.Repeat("a", rule.MaxNameBytes)+", scope: ip, limit: 1, window: 1h")
	request := newRequest(newDescriptor("tenant", "acme"), newDescriptor("other", "x"), newDescriptor("remote_address", "192.0.2.1"))

	admitted := c.expect(request, codeOK, 9, 0, 0)
	expectEqual(t, "RateLimit-Limit", getHeader(admitted, "RateLimit-Limit"), "1")
	expectEqual(t, "Content-Type", getHeader(admitted, "Content-Type"), "")
	expectEqual(t, "raw_body", string(admitted.GetRawBody()), "")
	expectEqual(t, "current_limit without a rule", admitted.GetStatuses()[1].GetCurrentLimit(), nil)
	expectEqual(t, "duration_until_reset", admitted.GetStatuses()[2].GetDurationUntilReset().GetSeconds(), 3600)

	rejected := c.expect(request, codeOverLimit, 9, 0, 0)
	expectCodes(t, rejected, codeOK, codeOK, codeOverLimit)
	expectEqual(t, "current_limit.name of the passing descriptor", rejected.GetStatuses()[0].GetCurrentLimit().GetName(), "tenants")
	expectEqual(t, "Retry-After", getHeader(rejected, "Retry-After"), getHeader(rejected, "RateLimit-Reset"))
	expectEqual(t, "Content-Type", getHeader(rejected, "Content-Type"), "application/json")
	expectBodyContains(t, rejected, `{"allowed":false,"error":"rate_limited","reason":"limit","rule":"aaa`)
}

func TestResponse_CustomHeadersAndBody(t *testing.T) {
	c := startWithRules(t, `id: a, scope: tenant, limit: 1, window: 1h, response: {headers: {Link: </plans>}, content_type: text/html, body: "<b>{{limit}}</b>"}`)
	request := newRequest(newDescriptor("tenant", "acme"))
	expectEqual(t, "Link when admitted", getHeader(c.expect(request, codeOK), "Link"), "")
	rejected := c.expect(request, codeOverLimit)
	expectEqual(t, "Link", getHeader(rejected, "Link"), "</plans>")
	expectEqual(t, "RateLimit-Limit", getHeader(rejected, "RateLimit-Limit"), "1")
	expectEqual(t, "Content-Type", getHeader(rejected, "Content-Type"), "text/html")
	expectEqual(t, "raw_body", string(rejected.GetRawBody()), "<b>1</b>")
}

func TestResponse_LimitInEnvoyUnits(t *testing.T) {
	for fields, expected := range map[string]*rlsv3.RateLimitResponse_RateLimit{
		"limit: 5, window: 7d":     {RequestsPerUnit: 5, Unit: rlsv3.RateLimitResponse_RateLimit_WEEK},
		"limit: 5, window: 90s":    {RequestsPerUnit: 5, Unit: rlsv3.RateLimitResponse_RateLimit_SECOND, UnitMultiplier: wrapperspb.UInt32(90)},
		"limit: 5, window: 100ms":  {RequestsPerUnit: 50, Unit: rlsv3.RateLimitResponse_RateLimit_SECOND},
		"limit: 1e12, window: 60m": {RequestsPerUnit: math.MaxUint32, Unit: rlsv3.RateLimitResponse_RateLimit_HOUR},
	} {
		expected.Name = "r"
		response := startWithRules(t, "id: r, scope: global, "+fields).expect(newRequest(newDescriptor("a", "b")), codeOK)
		if actual := response.GetStatuses()[0].GetCurrentLimit(); !proto.Equal(actual, expected) {
			t.Errorf("%s: current_limit = %v, expected %v", fields, actual, expected)
		}
	}
}

func TestResponse_ImportedLimitNameAndReset(t *testing.T) {
	c := startWithImport(t,
		"key: named, rate_limit: {name: Daily plan, unit: day, requests_per_unit: 5}",
		"key: zero, rate_limit: {unit: day}")
	response := c.expect(newRequest(newDescriptorWithHits(0, "named", "x"), newDescriptor("zero", "x")), codeOverLimit, 5, 0)
	peek := c.expect(newRequest(newDescriptorWithHits(0, "named", "x")), codeOK, 5)
	expectEqual(t, "current_limit.name", response.GetStatuses()[0].GetCurrentLimit().GetName(), "Daily plan")
	expectEqual(t, "current_limit.name of an unnamed limit", response.GetStatuses()[1].GetCurrentLimit().GetName(), "")
	for i, status := range append(response.GetStatuses(), peek.GetStatuses()...) {
		if reset := status.GetDurationUntilReset().AsDuration(); math.Round(reset.Hours()) != 12 {
			t.Errorf("status %d: duration_until_reset = %v, expected the 12h until midnight", i, reset)
		}
	}
}

func TestResponse_UnlimitedHasNoLimitOrHeaders(t *testing.T) {
	c := startWithImport(t, "key: a, rate_limit: {unlimited: true}")
	response := c.expect(newRequest(newDescriptor("a", "x")), codeOK, math.MaxUint32)
	expectEqual(t, "current_limit", response.GetStatuses()[0].GetCurrentLimit(), nil)
	expectEqual(t, "header count", len(response.GetResponseHeadersToAdd()), 0)
}
