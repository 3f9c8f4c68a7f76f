package rls

import (
	"context"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/rule/envoy"
	"github.com/weir-limiter/weir/rule/rulefile"
)

const (
	codeOK        = rlsv3.RateLimitResponse_OK
	codeOverLimit = rlsv3.RateLimitResponse_OVER_LIMIT

	// perTenant refills too slowly to change a balance during a test.
	perTenant = "id: tenants, scope: tenant, limit: 10, window: 100d"
)

// testClient is a gRPC client, generated from the official protos, of a server on loopback.
type testClient struct {
	t       *testing.T
	limiter *limiter.Limiter
	server  *Server
	conn    *grpc.ClientConn
}

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newLimiter takes the fields of each rule in YAML's flow style. Without rules, the limiter is not ready.
func newLimiter(t testing.TB, config limiter.Config, rules ...string) *limiter.Limiter {
	t.Helper()
	if config.Store == nil {
		config.WallClock = newNoonClock()
	}
	l := limiter.New(config)
	t.Cleanup(func() { _ = l.Close(context.Background()) })
	if len(rules) > 0 {
		parsed, err := rulefile.Parse("rules", []byte("rules:\n- {"+strings.Join(rules, "}\n- {")+"}"))
		requireNoError(t, err)
		requireNoError(t, l.SetRules(parsed...))
	}
	return l
}

// newNoonClock returns a clock that starts at noon UTC, so that no test crosses the end of a daily window.
func newNoonClock() func() time.Time {
	offset := time.Until(time.Now().Truncate(24 * time.Hour).Add(12 * time.Hour))
	return func() time.Time { return time.Now().Add(offset) }
}

func startServer(t *testing.T, l *limiter.Limiter, config Config) *testClient {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	requireNoError(t, err)
	c := &testClient{t: t, limiter: l, server: New(l, config)}
	go func() { _ = c.server.Serve(listener) }()
	c.conn, err = grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	requireNoError(t, err)
	t.Cleanup(func() {
		_ = c.conn.Close()
		requireNoError(t, c.server.Shutdown(context.Background()))
	})
	return c
}

func startWithRules(t *testing.T, rules ...string) *testClient {
	t.Helper()
	return startServer(t, newLimiter(t, limiter.Config{}, rules...), Config{})
}

// importRules takes the fields of each top-level descriptor of the domain edge, in YAML's flow style.
func importRules(t *testing.T, descriptors ...string) []rule.Rule {
	t.Helper()
	config := "domain: edge\ndescriptors:\n- {" + strings.Join(descriptors, "}\n- {") + "}"
	rules, _, err := envoy.Import([]rulefile.File{{Data: []byte(config)}})
	requireNoError(t, err)
	return rules
}

func startWithImport(t *testing.T, descriptors ...string) *testClient {
	t.Helper()
	c := startWithRules(t)
	requireNoError(t, c.limiter.SetRules(importRules(t, descriptors...)...))
	return c
}

// newDescriptor takes alternating keys and values.
func newDescriptor(pairs ...string) *commonv3.RateLimitDescriptor {
	d := &commonv3.RateLimitDescriptor{}
	for pair := range slices.Chunk(pairs, 2) {
		d.Entries = append(d.Entries, &commonv3.RateLimitDescriptor_Entry{Key: pair[0], Value: pair[1]})
	}
	return d
}

func newDescriptorWithHits(hits uint64, pairs ...string) *commonv3.RateLimitDescriptor {
	d := newDescriptor(pairs...)
	d.HitsAddend = wrapperspb.UInt64(hits)
	return d
}

func newRequest(descriptors ...*commonv3.RateLimitDescriptor) *rlsv3.RateLimitRequest {
	return &rlsv3.RateLimitRequest{Domain: "edge", Descriptors: descriptors}
}

// newRequestInMode sets quota_mode, field 4, which the generated type does not have yet.
func newRequestInMode(mode quotaMode, descriptors ...*commonv3.RateLimitDescriptor) *rlsv3.RateLimitRequest {
	request := newRequest(descriptors...)
	request.ProtoReflect().SetUnknown(encodeVarintField(4, uint64(mode)))
	return request
}

func encodeVarintField(number protowire.Number, value uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.VarintType), value)
}

func (c *testClient) send(ctx context.Context, request *rlsv3.RateLimitRequest) (*rlsv3.RateLimitResponse, error) {
	return rlsv3.NewRateLimitServiceClient(c.conn).ShouldRateLimit(ctx, request)
}

// expect sends a request, and asserts the overall code and the limit_remaining of the first descriptors.
func (c *testClient) expect(request *rlsv3.RateLimitRequest, code rlsv3.RateLimitResponse_Code, remaining ...uint32) *rlsv3.RateLimitResponse {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), time.Minute) // without a deadline, Redis would get 11 ms
	defer cancel()
	response, err := c.send(ctx, request)
	requireNoError(c.t, err)
	if response.GetOverallCode() != code || len(response.GetStatuses()) != len(request.GetDescriptors()) {
		c.t.Fatalf("response = %v, expected %v and %d statuses", response, code, len(request.GetDescriptors()))
	}
	for i, expected := range remaining {
		if actual := response.GetStatuses()[i].GetLimitRemaining(); actual != expected {
			c.t.Fatalf("statuses[%d].limit_remaining = %d, expected %d, in %v", i, actual, expected, response)
		}
	}
	return response
}

func getHeader(response *rlsv3.RateLimitResponse, name string) string {
	for _, header := range response.GetResponseHeadersToAdd() {
		if header.GetKey() == name {
			return header.GetValue()
		}
	}
	return ""
}

func expectEqual[T comparable](t *testing.T, name string, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Errorf("%s = %v, expected %v", name, actual, expected)
	}
}

func expectCodes(t *testing.T, response *rlsv3.RateLimitResponse, expected ...rlsv3.RateLimitResponse_Code) {
	t.Helper()
	var actual []rlsv3.RateLimitResponse_Code
	for _, status := range response.GetStatuses() {
		actual = append(actual, status.GetCode())
	}
	if !slices.Equal(actual, expected) {
		t.Errorf("status codes = %v, expected %v", actual, expected)
	}
}

func expectBodyContains(t *testing.T, response *rlsv3.RateLimitResponse, expected string) {
	t.Helper()
	if body := string(response.GetRawBody()); !strings.Contains(body, expected) {
		t.Errorf("raw_body = %q, expected it to contain %q", body, expected)
	}
}
