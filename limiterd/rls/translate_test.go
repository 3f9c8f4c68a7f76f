package rls

import (
	"bytes"
	"strings"
	"testing"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/weir-limiter/weir/limiter"
)

func TestTranslate_DescriptorLimitReplacesRules(t *testing.T) {
	c := startWithRules(t, "id: none, scope: global, limit: 0, window: 1s")
	newLimitedRequest := func(pairs ...string) *rlsv3.RateLimitRequest {
		descriptor := newDescriptor(pairs...)
		descriptor.Limit = &commonv3.RateLimitDescriptor_RateLimitOverride{
			RequestsPerUnit: 1, Unit: typev3.RateLimitUnit_MONTH, UnitMultiplier: wrapperspb.UInt32(3),
		}
		return newRequest(descriptor)
	}
	limit := c.expect(newLimitedRequest("a", "bc"), codeOK, 0).GetStatuses()[0].GetCurrentLimit()
	expectEqual(t, "unit", limit.GetUnit(), rlsv3.RateLimitResponse_RateLimit_MONTH)
	expectEqual(t, "unit_multiplier", limit.GetUnitMultiplier().GetValue(), 3)
	expectEqual(t, "name", limit.GetName(), "")
	c.expect(newLimitedRequest("a", "bc"), codeOverLimit)
	c.expect(newLimitedRequest("ab", "c"), codeOK)
}

func TestTranslate_EntriesMatchNativeRules(t *testing.T) {
	c := startWithRules(t, "id: r, scope: key, limit: 0, window: 1s, "+
		"match: {envoy.domain: edge, endpoint: /a/*, method: GET, user: u, tier: t, priority: low, model: m}")
	pairs := []string{"key", "sk_1", "PATH", "//A/b?c", ":method", "get", "user", "u", "tier", "t", "priority", "Low", "model", "m"}
	c.expect(newRequest(newDescriptor(pairs...)), codeOverLimit)
	c.expect(newRequest(newDescriptor(pairs[2:]...)), codeOK)
}

func TestTranslate_KeyLosesAuthorizationScheme(t *testing.T) {
	native := startWithRules(t, "id: r, scope: key, limit: 9, window: 1d, overrides: [{match: {key: k}, limit: 0}]")
	imported := startWithImport(t, "key: key, value: Bearer k, rate_limit: {unit: day}")
	for _, c := range []*testClient{native, imported} {
		for _, value := range []string{"k", "Bearer k", "bearer  k", "Token k"} {
			c.expect(newRequest(newDescriptor("key", value)), codeOverLimit)
		}
		c.expect(newRequest(newDescriptor("key", "Bearer l")), codeOK)
	}
}

func TestTranslate_RepeatedCredentialMatchesBothNames(t *testing.T) {
	for _, name := range []string{"envoy.2", "envoy.2.secret"} {
		c := startWithRules(t, "id: r, scope: global, limit: 0, window: 1s, match: {"+name+": b}")
		c.expect(newRequest(newDescriptor("token", "a", "token", "b")), codeOverLimit)
		c.expect(newRequest(newDescriptor("token", "b", "token", "a")), codeOK)
	}
}

// Envoy admits a request whose call fails, so no value that a client controls may cause an error. The generated
// client refuses to send invalid UTF-8, so this test patches the encoded message.
func TestTranslate_InvalidValuesDoNotBypassRules(t *testing.T) {
	l := newLimiter(t, limiter.Config{}, "id: r, scope: tenant, limit: 0, window: 1s, envoy: {metadata: {a: b}}")
	message, _ := proto.Marshal(newRequest(newDescriptor("tenant", "BAD", "ip", "unix:/s", "priority", "?", "h", strings.Repeat("x", 1<<20), "h", "")))
	var c call
	c.request.message = bytes.Replace(message, []byte("BAD"), []byte("\xff\xfe\x00"), 1)
	requireNoError(t, c.decide(t.Context(), l))
	var response rlsv3.RateLimitResponse
	requireNoError(t, proto.Unmarshal(c.encodeResponse(0).message, &response))
	expectEqual(t, "overall_code", response.GetOverallCode(), codeOverLimit)
	expectMetadataField(t, &response, "domain", `"edge"`)
}

func TestTranslate_KeyIsInNoAttribute(t *testing.T) {
	var c call
	c.request.message, _ = proto.Marshal(newRequest(newDescriptor("key", "sk_1", "KEY", "sk_2")))
	requireNoError(t, c.request.parse())
	requireNoError(t, c.translateDescriptors())
	expectEqual(t, "Key", c.checks[0].Key, "sk_1")
	for _, attribute := range c.attributes {
		if strings.Contains(attribute.Value, "sk_") {
			t.Errorf("attribute %s = %q, expected no key", attribute.Name, attribute.Value)
		}
	}
}
