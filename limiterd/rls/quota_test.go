package rls

import (
	"testing"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
)

// modelQuotas gives each model a quota of 100 a day, and each tenant 2 of them.
const modelQuotas = `key: backend_name, descriptors: [{
  key: model_name_override, quota_mode: true, rate_limit: {unit: day, requests_per_unit: 100},
  descriptors: [{key: customer, quota_mode: true, rate_limit: {unit: day, requests_per_unit: 2}}]}]`

func newModelDescriptor(model string, pairs ...string) *commonv3.RateLimitDescriptor {
	return newDescriptor(append([]string{backendEntry, "cloud", modelEntry, model}, pairs...)...)
}

func TestQuotas_RejectOnlyWhenAllAreExhausted(t *testing.T) {
	c := startWithImport(t,
		"key: small, quota_mode: true, rate_limit: {unit: day, requests_per_unit: 1}",
		"key: large, quota_mode: true, rate_limit: {unit: day, requests_per_unit: 3}",
		"key: plain, rate_limit: {unit: day, requests_per_unit: 9}",
		"key: banned, rate_limit: {unit: day}")
	small := newDescriptor("small", "x")
	large := newDescriptor("large", "x")
	plain := newDescriptor("plain", "x")
	c.expect(newRequest(small, large, plain), codeOK, 0, 2, 8)
	response := c.expect(newRequest(small, large, plain), codeOK, 0, 1, 7)
	expectCodes(t, response, codeOverLimit, codeOK, codeOK)
	expectEqual(t, "Retry-After", getHeader(response, "Retry-After"), "")
	c.expect(newRequest(small, plain), codeOverLimit)
	c.expect(newRequest(small, large, newDescriptor("banned", "x")), codeOverLimit)
	c.expect(newRequest(small, large, plain), codeOK, 0, 0, 6)
	c.expect(newRequest(small, large, plain), codeOverLimit)
	c.expect(newRequest(plain), codeOK, 5)
}

func TestQuotas_AnyMemberExhaustsGroup(t *testing.T) {
	c := startWithImport(t, modelQuotas)
	model := newModelDescriptor("large")
	tenant := newModelDescriptor("large", "customer", "acme")
	c.expect(newRequest(model, tenant), codeOK, 99, 1)
	c.expect(newRequest(model, tenant), codeOK, 98, 0)
	expectCodes(t, c.expect(newRequest(model, tenant), codeOverLimit, 98, 0), codeOK, codeOverLimit)
	c.expect(newRequest(model, tenant, newModelDescriptor("small")), codeOK, 97, 0, 99)
}

func TestQuotas_DescriptorLimitKeepsQuotaMode(t *testing.T) {
	c := startWithImport(t, modelQuotas)
	overridden := newModelDescriptor("large")
	overridden.Limit = &commonv3.RateLimitDescriptor_RateLimitOverride{RequestsPerUnit: 1, Unit: typev3.RateLimitUnit_DAY}
	c.expect(newRequest(overridden), codeOK, 0)
	c.expect(newRequest(overridden), codeOverLimit)
	expectCodes(t, c.expect(newRequest(overridden, newModelDescriptor("small")), codeOK), codeOverLimit, codeOK)
}

func TestQuotas_ReportedCostIsChargedOnceToEach(t *testing.T) {
	c := startWithImport(t, modelQuotas)
	request := newRequest(newModelDescriptor("large", "customer", "acme"), newModelDescriptor("small"))
	request.HitsAddend = 30
	c.expect(request, codeOK, 0, 70)
	c.expect(newRequest(newModelDescriptor("large", "customer", "acme")), codeOverLimit)
	c.expect(newRequest(newModelDescriptor("small")), codeOK, 69)
}
