package rls

import (
	"slices"
	"strings"
	"testing"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

func TestRequest_InvalidFieldIsNamed(t *testing.T) {
	c := startWithRules(t, perTenant)
	acme := newDescriptor("tenant", "acme")
	noUnit := newDescriptor("a", "b")
	noUnit.Limit = &commonv3.RateLimitDescriptor_RateLimitOverride{RequestsPerUnit: 1}
	refund := newDescriptor("tenant", "acme")
	refund.IsNegativeHits = true
	for expected, request := range map[string]*rlsv3.RateLimitRequest{
		"domain: must":            {Descriptors: newRequest(acme).GetDescriptors()},
		"descriptors: must":       newRequest(),
		"descriptors: at most":    newRequest(slices.Repeat(newRequest(acme).GetDescriptors(), 1001)...),
		"descriptors[1].limit":    newRequest(acme, noUnit),
		"descriptors[1].entries:": newRequest(acme, newDescriptor(make([]string, 66)...)),
		"quota_mode: 4":           newRequestInMode(4, acme),
		"quota_mode: CHECK":       newRequestInMode(modeCheck, refund),
	} {
		if _, err := c.send(t.Context(), request); status.Code(err) != codes.InvalidArgument || !strings.Contains(err.Error(), expected) {
			t.Errorf("error = %v, expected InvalidArgument with %q", err, expected)
		}
	}
	c.expect(newRequest(acme), codeOK, 9)
}

// FuzzRequest compares the parser with the generated one, and verifies that the response is well formed.
func FuzzRequest(f *testing.F) {
	seed, _ := proto.Marshal(newRequest(newDescriptorWithHits(2, "tenant", "acme", "ip", "::1"), newDescriptor("key", "k")))
	f.Add(seed)
	l := newLimiter(f, limiter.Config{}, perTenant)
	equalEntry := func(a *commonv3.RateLimitDescriptor_Entry, b rule.Attribute) bool {
		return a.GetKey() == b.Name && a.GetValue() == b.Value
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		c := call{request: request{message: message}}
		if c.decide(t.Context(), l) != nil {
			return
		}
		var response rlsv3.RateLimitResponse
		requireNoError(t, proto.Unmarshal(c.encodeResponse(0).message, &response))
		var expected rlsv3.RateLimitRequest
		if proto.Unmarshal(message, &expected) != nil {
			return
		}
		if expected.GetDomain() != c.request.domain || len(expected.GetDescriptors()) != len(response.GetStatuses()) {
			t.Fatalf("request = %+v, expected %v", c.request, &expected)
		}
		for i, d := range expected.GetDescriptors() {
			if !slices.EqualFunc(d.GetEntries(), c.request.descriptors[i].entries, equalEntry) {
				t.Fatalf("descriptors[%d] = %+v, expected %v", i, c.request.descriptors[i], d)
			}
		}
	})
}
