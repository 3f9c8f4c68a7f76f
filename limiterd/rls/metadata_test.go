package rls

import (
	"encoding/json"
	"testing"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
)

func expectMetadataField(t *testing.T, response *rlsv3.RateLimitResponse, name, expectedJSON string) {
	t.Helper()
	actual, err := json.Marshal(response.GetDynamicMetadata().AsMap()[name])
	requireNoError(t, err)
	expectEqual(t, "dynamic_metadata."+name, string(actual), expectedJSON)
}

func TestDynamicMetadata_MergesPassingDescriptors(t *testing.T) {
	c := startWithImport(t,
		"key: a, metadata: {route: {name: first, weight: 1.5}}, rate_limit: {unit: day, requests_per_unit: 1}",
		`key: token, metadata: {route: {name: second, canary: true, zone: "7"}}, rate_limit: {unit: day, requests_per_unit: 9}`,
		"key: plain, rate_limit: {unit: day, requests_per_unit: 9}")
	request := newRequest(newDescriptor("a", "x"), newDescriptorWithHits(1, "token", "hunter2"))
	request.HitsAddend = 1
	response := c.expect(request, codeOK)
	expectMetadataField(t, response, "metadata", `{"route":{"canary":true,"name":"first","weight":1.5,"zone":"7"}}`)
	expectMetadataField(t, response, "domain", `"edge"`)
	expectMetadataField(t, response, "hitsAddend", `1`)
	expectMetadataField(t, response, "descriptors", `[{"entries":["a=x"]},{"entries":["token=…"],"hitsAddend":1}]`)
	expectMetadataField(t, c.expect(request, codeOverLimit), "metadata", `{"route":{"canary":true,"name":"second","zone":"7"}}`)
	expectEqual(t, "dynamic_metadata", c.expect(newRequest(newDescriptor("plain", "x")), codeOK).GetDynamicMetadata(), nil)
}

func TestDynamicMetadata_OmitsExhaustedBackends(t *testing.T) {
	c := startWithImport(t, modelQuotas)
	tenant := newModelDescriptor("large", "customer", "acme")
	c.expect(newRequest(tenant), codeOK)
	expectMetadataField(t, c.expect(newRequest(tenant, newModelDescriptor("large")), codeOK),
		"passedBackends", `[{"backend_name":"cloud","model_name_override":"large"}]`)
	expectMetadataField(t, c.expect(newRequest(tenant, newModelDescriptor("large"), newModelDescriptor("small")), codeOK),
		"passedBackends", `[{"backend_name":"cloud","model_name_override":"small"}]`)
	expectMetadataField(t, c.expect(newRequest(tenant, newModelDescriptor("large")), codeOverLimit), "passedBackends", `[]`)
}
