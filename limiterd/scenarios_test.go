package limiterd

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	envoy "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/client"
	"github.com/weir-limiter/weir/limiter/grpclimit"
	"github.com/weir-limiter/weir/limiter/guard"
	"github.com/weir-limiter/weir/limiter/httplimit"
	"github.com/weir-limiter/weir/limiter/identity"
	"github.com/weir-limiter/weir/limiter/wire"
	"github.com/weir-limiter/weir/limiterd/internal/testclient"
)

const scenarioRules = `rules:
  - {id: per-key, scope: key, limit: 2, window: 1h}
  - {id: partner, scope: key, match: {tier: partner}, limit: 3, window: 1h, replaces: [per-key]}
  - {id: login, scope: ip, purpose: abuse, match: {endpoint: /auth/login, method: POST}, except: {ip: 203.0.113.0/24}, limit: 2, window: 1h}
  - {id: closed, scope: route, match: {endpoint: /foo/**}, limit: 0, window: 1h}
  - {id: no-reads, scope: route, match: {method: GET}, limit: 0, window: 1h}
  - {id: trial, scope: global, action: shadow, limit: 1, window: 1h}
  - {id: per-user, scope: user, limit: 1, window: 1h, algorithm: sliding_log}
  - {id: per-model, scope: route, per: [model], limit: 1, window: 1h, algorithm: gcra}
  - {id: low, scope: route, match: {priority: low}, limit: 1, window: 1h}
  - id: free
    scope: tenant
    match: {tier: free}
    limit: 3
    window: 1h
    costs: [{match: {endpoint: /v1/export}, cost: 2}]
    overrides: [{match: {tenant: banned}, limit: 0}]`

type request = limiter.Request

type step struct {
	request request
	// expected is the rejecting rule and reason, or empty when the request is allowed.
	expected string
}

func newLogin(ip string) request { return request{Endpoint: "/auth/login", IP: ip} }

func newModelRequest(name string) request {
	return request{Attributes: []limiter.Attribute{{Name: "model", Value: name}}}
}

var scenarios = map[string][]step{
	"no rule but a shadow": {{request{}, ""}, {request{}, ""}},
	"separate keys":        {{request{Key: "a"}, ""}, {request{Key: "a"}, ""}, {request{Key: "a"}, "per-key limit"}, {request{Key: "b"}, ""}},
	"replaces": {
		{request{Key: "p", Tier: "partner"}, ""}, {request{Key: "p", Tier: "partner"}, ""}, {request{Key: "p", Tier: "partner"}, ""},
		{request{Key: "p", Tier: "partner"}, "partner limit"},
	},
	"costs, and a refusal spends nothing": {
		{request{Tenant: "t", Tier: "free", Key: "c", Endpoint: "/v1/export"}, ""},
		{request{Tenant: "t", Tier: "free", Key: "c", Endpoint: "/v1/export"}, "free limit"},
		{request{Tenant: "t", Tier: "free", Key: "c"}, ""},
		{request{Tenant: "t", Tier: "free"}, "free limit"},
	},
	"an override blocks":         {{request{Tenant: "banned", Tier: "free"}, "free never_fits"}},
	"users within their tenants": {{request{Tenant: "x", User: "u"}, ""}, {request{Tenant: "y", User: "u"}, ""}, {request{Tenant: "x", User: "u"}, "per-user limit"}},
	"a custom attribute":         {{newModelRequest("large"), ""}, {newModelRequest("small"), ""}, {newModelRequest("large"), "per-model limit"}},
	"priority":                   {{request{Priority: "low"}, ""}, {request{Priority: "low"}, "low limit"}, {request{Priority: "high"}, ""}},
	"IPv6 rotation":              {{newLogin("2001:db8::1"), ""}, {newLogin("2001:DB8::2"), ""}, {newLogin("[2001:db8::3]:443"), "login limit"}, {newLogin("2001:db8:0:1::1"), ""}},
	"ports and notations":        {{newLogin("192.0.2.1:1000"), ""}, {newLogin("192.0.2.1:1001"), ""}, {newLogin("::ffff:192.0.2.1"), "login limit"}},
	"an embedded IPv4 client":    {{newLogin("192.0.2.7"), ""}, {newLogin("64:ff9b::192.0.2.7"), ""}, {newLogin("64:ff9b::192.0.2.8"), ""}, {newLogin("192.0.2.7"), "login limit"}},
	"an excepted range":          {{newLogin("203.0.113.9"), ""}, {newLogin("203.0.113.9"), ""}, {newLogin("203.0.113.9"), ""}},
	"paths are decoded once": {
		{request{Endpoint: "/foobar/x"}, ""}, {request{Endpoint: "/%2566oo/x"}, ""},
		{request{Endpoint: "/Foo/x"}, "closed never_fits"}, {request{Endpoint: "/foo;v=1/x"}, "closed never_fits"},
		{request{Endpoint: "/foo/x"}, "closed never_fits"}, {request{Endpoint: "/a//../%66oo/?q=1"}, "closed never_fits"},
	},
}

// checkFunc sends a request check one entry point, and returns its verdict in the form of step.expected.
type checkFunc func(t *testing.T, r request) string

var entryPoints = map[string]func(t *testing.T, w testWorker) checkFunc{
	"library": func(_ *testing.T, w testWorker) checkFunc { return newLimiterCheck(w.limiter) },
	"client": func(t *testing.T, w testWorker) checkFunc {
		return newLimiterCheck(newRemoteClient(t, w))
	},
	"check": func(_ *testing.T, w testWorker) checkFunc {
		return func(t *testing.T, r request) string {
			return parseVerdict(t, testclient.Post(t, w.URL()+"/check", string(wire.AppendCheck(nil, &r))))
		}
	},
	"batch":          func(_ *testing.T, w testWorker) checkFunc { return newBatchCheck(w, false) },
	"batch together": func(_ *testing.T, w testWorker) checkFunc { return newBatchCheck(w, true) },
	"forward-auth": func(_ *testing.T, w testWorker) checkFunc {
		return func(t *testing.T, r request) string {
			return parseVerdict(t, testclient.Get(t, w.URL()+"/forward-auth", buildHeaderLines(r, "X-Forwarded-Method: "+r.Method, "X-Forwarded-Uri: "+r.Endpoint)...))
		}
	},
	"proxy": func(_ *testing.T, w testWorker) checkFunc { return newHTTPCheck(w.ProxyURL()) },
	"middleware": func(t *testing.T, w testWorker) checkFunc {
		server := httptest.NewServer(httplimit.Middleware(w.limiter, httplimit.Options{Identity: headerIdentity})(http.HandlerFunc(testclient.Echo)))
		t.Cleanup(server.Close)
		return newHTTPCheck(server.URL)
	},
	"interceptor": newInterceptorCheck,
	"envoy":       newEnvoyCheck,
}

func TestEntryPoints_SameVerdicts(t *testing.T) {
	for entryPoint, connect := range entryPoints {
		t.Run(entryPoint, func(t *testing.T) {
			t.Parallel()
			check := connect(t, startProxy(t, scenarioRules, Options{Identity: headerIdentity}, testclient.Echo))
			for name, steps := range scenarios {
				for i, s := range steps {
					s.request.Method = http.MethodPost
					s.request.Endpoint = cmp.Or(s.request.Endpoint, "/v1/things")
					if actual := check(t, s.request); actual != s.expected {
						t.Errorf("%s, step %d: verdict = %q, expected %q", name, i+1, actual, s.expected)
					}
				}
			}
		})
	}
}

var headerIdentity = identity.Config{
	Tenant: identity.Header("X-Tenant"), User: identity.Header("X-User"), Tier: identity.Header("X-Tier"), Priority: identity.Header("X-Priority"),
	Attributes: map[string]identity.Source{"model": identity.Header("X-Model")}, TrustedProxies: identity.Loopback,
}

// buildHeaders expresses r in the headers that headerIdentity reads.
func buildHeaders(r request) map[string]string {
	headers := map[string]string{"x-api-key": r.Key, "x-tenant": r.Tenant, "x-user": r.User, "x-tier": r.Tier, "x-priority": string(r.Priority), "x-forwarded-for": r.IP}
	for _, attribute := range r.Attributes {
		headers["x-"+attribute.Name] = attribute.Value
	}
	return headers
}

func buildHeaderLines(r request, lines ...string) []string {
	for name, value := range buildHeaders(r) {
		lines = append(lines, name+": "+value)
	}
	return lines
}

func formatVerdict(d limiter.Decision) string {
	if d.Allowed {
		return ""
	}
	return fmt.Sprint(d.Rule, " ", d.Reason)
}

func parseVerdict(t *testing.T, a testclient.Response) string {
	if a.Status == http.StatusOK {
		return ""
	}
	return formatVerdict(a.Expect(t, http.StatusTooManyRequests).ParseReply(t).Decision())
}

func newLimiterCheck(l guard.Limiter) checkFunc {
	return func(t *testing.T, r request) string {
		decision, err := l.Check(t.Context(), r)
		if err != nil || decision.Degraded {
			t.Fatal(decision, err)
		}
		return formatVerdict(decision)
	}
}

func newBatchCheck(w testWorker, together bool) checkFunc {
	return func(t *testing.T, r request) string {
		a := testclient.Post(t, w.URL()+"/check/batch", fmt.Sprintf(`{"together":%t,"checks":[%s]}`, together, wire.AppendCheck(nil, &r))).Expect(t, 200)
		var batch struct {
			Decisions [1]wire.Reply `json:"decisions"`
		}
		if err := json.Unmarshal([]byte(a.Body), &batch); err != nil {
			t.Fatal(err)
		}
		return formatVerdict(batch.Decisions[0].Decision())
	}
}

func newHTTPCheck(url string) checkFunc {
	return func(t *testing.T, r request) string {
		return parseVerdict(t, testclient.Send(t, r.Method, url+r.Endpoint, "", buildHeaderLines(r)...))
	}
}

func newRemoteClient(t *testing.T, w testWorker) *client.Client {
	remote, err := client.New(client.Config{Workers: []string{w.URL()}, Timeout: time.Minute})
	testenv.RequireNoError(t, err)
	t.Cleanup(remote.Close)
	return remote
}

func newInterceptorCheck(t *testing.T, w testWorker) checkFunc {
	listener := testclient.Listen(t)
	server := grpc.NewServer(grpc.StreamInterceptor(grpclimit.Stream(w.limiter, grpclimit.Options{Identity: headerIdentity})),
		grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error { return stream.SendMsg(&emptypb.Empty{}) }))
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	conn := testclient.DialGRPC(t, listener.Addr().String())
	return func(t *testing.T, r request) string {
		err := conn.Invoke(metadata.NewOutgoingContext(t.Context(), metadata.New(buildHeaders(r))), r.Endpoint, &emptypb.Empty{}, &emptypb.Empty{})
		for _, detail := range status.Convert(err).Details() {
			if info, ok := detail.(*errdetails.ErrorInfo); ok {
				return info.GetMetadata()["rule"] + " " + info.GetMetadata()["reason"]
			}
		}
		if err != nil {
			t.Fatal(err)
		}
		return ""
	}
}

func newEnvoyCheck(t *testing.T, w testWorker) checkFunc {
	service := envoy.NewRateLimitServiceClient(testclient.DialGRPC(t, w.RLSAddress()))
	return func(t *testing.T, r request) string {
		var descriptor common.RateLimitDescriptor
		for _, entry := range append([]limiter.Attribute{
			{Name: "key", Value: r.Key}, {Name: "tenant", Value: r.Tenant}, {Name: "user", Value: r.User}, {Name: "ip", Value: r.IP}, {Name: "tier", Value: r.Tier},
			{Name: "endpoint", Value: r.Endpoint}, {Name: "method", Value: r.Method}, {Name: "priority", Value: string(r.Priority)},
		}, r.Attributes...) {
			if entry.Value != "" {
				descriptor.Entries = append(descriptor.Entries, &common.RateLimitDescriptor_Entry{Key: entry.Name, Value: entry.Value})
			}
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		response, err := service.ShouldRateLimit(ctx, &envoy.RateLimitRequest{Domain: "edge", Descriptors: []*common.RateLimitDescriptor{&descriptor}})
		if err != nil {
			t.Fatal(err)
		}
		if response.GetOverallCode() == envoy.RateLimitResponse_OK {
			return ""
		}
		return formatVerdict(testclient.Response{Body: string(response.GetRawBody())}.ParseReply(t).Decision())
	}
}
