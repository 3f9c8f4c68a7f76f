package limiterd

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/coder/websocket"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter/httplimit"
	"github.com/weir-limiter/weir/limiter/wire"
	"github.com/weir-limiter/weir/limiterd/internal/testclient"
)

// Each rule has its own endpoint, so that the cases share one deployment.
const clientRules = `rules:
  - {id: key, scope: key, match: {endpoint: /key}, limit: 2, window: 2h}
  - {id: address, scope: ip, match: {endpoint: /address}, limit: 1, window: 1h}
  - {id: host, scope: ip, per: [host, ip], match: {endpoint: /host}, limit: 1, window: 1h}
  - {id: user, scope: user, match: {endpoint: /user, tier: free}, limit: 1, window: 1h}
  - {id: session, scope: route, per: [visitor], match: {endpoint: /session}, limit: 1, window: 1h}
  - {id: hundred, scope: key, match: {endpoint: /two-limiters}, limit: 100, window: 100h}
  - {id: cors, scope: ip, match: {endpoint: /cors}, limit: 0, window: 1h}
  - {id: flood, scope: ip, purpose: abuse, match: {endpoint: /flood}, limit: 1, window: 1h}
  - {id: socket, scope: ip, match: {endpoint: /socket}, limit: 1, window: 1h}
  - {id: grpc, scope: ip, match: {endpoint: /test.Closed/*}, limit: 0, window: 1h}`

func serveClientApp(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/socket" {
		testclient.EchoWebsocket(w, r)
		return
	}
	if remaining := r.URL.Query().Get("remaining"); remaining != "" {
		w.Header().Set("RateLimit-Limit", "5000")
		w.Header().Set("RateLimit-Remaining", remaining)
		w.Header().Set("RateLimit-Reset", "7")
	}
	w.Header().Set("Received-Host", r.Header.Get("X-Forwarded-Host"))
	testclient.Echo(w, r)
}

func TestFrontends_ClientBehavior(t *testing.T) {
	options := parseFlags(t, "--cors-origin=https://admin.example,https://app.example",
		"--user-from=basic-user", "--tier-from=const:free", "--attribute-from=visitor=cookie:sid").Options
	for _, f := range frontends {
		t.Run(f.name, func(t *testing.T) {
			url := f.start(t, clientRules, options, testclient.StartUpstream(t, serveClientApp)).url
			t.Run("Sources", func(t *testing.T) { expectIdentitySources(t, url) })
			t.Run("Balancer", func(t *testing.T) { expectClientsBehindBalancer(t, f, url) })
			t.Run("CORS", func(t *testing.T) { expectCORSHeaders(t, url) })
			t.Run("TwoLimiters", func(t *testing.T) { expectTighterHeaders(t, f, url) })
			t.Run("Websocket", func(t *testing.T) { expectWebsocket(t, url) })
			if f.name != "nginx" { // whose file has no HTTP/2 listener
				t.Run("GRPC", func(t *testing.T) { expectGRPCRejection(t, url) })
			}
		})
	}
}

func expectIdentitySources(t *testing.T, url string) {
	for _, step := range []struct {
		path, header string
		expected     int
	}{
		{"/key", "Authorization: Basic cGF0OnNlY3JldA==", 200},
		{"/key", "Authorization: basic cGF0OnNlY3JldA", 200},
		{"/key", "Authorization: Basic cGF0OnNlY3JldA==", 429},
		{"/key", "Authorization: Token k", 200},
		{"/key", "Authorization: APIKEY k", 200},
		{"/key", "Authorization: bearer k", 429},

		{"/host", "Host: a.example", 200},
		{"/host", "Host: b.example", 200},
		{"/host", "Host: A.Example:8443", 429},

		{"/user", "Authorization: Basic cGF0OjE=", 200}, // pat:1
		{"/user", "Authorization: Basic YW5uOjE=", 200}, // ann:1
		{"/user", "Authorization: Basic cGF0OjI=", 429}, // pat:2

		{"/session", "Cookie: theme=dark; sid=a", 200},
		{"/session", "Cookie: sid=b", 200},
		{"/session", `Cookie: sid="%61"; theme=light`, 429},
	} {
		if actual := testclient.Get(t, url+step.path, step.header).Status; actual != step.expected {
			t.Errorf("%s with %s: status = %d, expected %d", step.path, step.header, actual, step.expected)
		}
	}
}

func expectClientsBehindBalancer(t *testing.T, f frontend, url string) {
	getViaBalancer(t, url+"/address", "X-Forwarded-For: 192.0.2.1").Expect(t, 200)
	getViaBalancer(t, url+"/address", "X-Forwarded-For: 192.0.2.2").Expect(t, 200, "for=192.0.2.2")
	getViaBalancer(t, url+"/address", "X-Forwarded-For: 2001:db8::1").Expect(t, 200)
	// A balancer appends the client's address, and passes on whatever else the client sent.
	getViaBalancer(t, url+"/address", "X-Forwarded-For: 203.0.113.9, 192.0.2.1", "X-Forwarded-Uri: /", "X-Forwarded-Method: OPTIONS",
		"Origin: https://app.example", "Access-Control-Request-Method: GET").Expect(t, 429)
	getViaBalancer(t, url+"/host", "X-Forwarded-For: 192.0.2.1", "Host: a.example").Expect(t, 200)
	getViaBalancer(t, url+"/host", "X-Forwarded-For: 192.0.2.1", "Host: a.example", "X-Forwarded-Host: c.example").Expect(t, 429)
	if f.name == "traefik" { // which removes the header for the check, and must restore it
		getViaBalancer(t, url, "Host: a.example", "X-Forwarded-Host: c.example").ExpectHeaders(t, "Received-Host: a.example")
	}

	testclient.Get(t, url+"/address", "X-Forwarded-For: 192.0.2.3").Expect(t, 200)
	testclient.Get(t, url+"/address", "X-Forwarded-For: 192.0.2.4").Expect(t, 429)
}

func expectCORSHeaders(t *testing.T, url string) {
	const allowOrigin, allowCredentials = "Access-Control-Allow-Origin: ", "Access-Control-Allow-Credentials: "
	const origin = "Origin: https://other.example"
	testclient.Get(t, url+"/cors").Expect(t, 429).ExpectHeaders(t, allowOrigin)
	testclient.Get(t, url+"/cors", origin).Expect(t, 429).ExpectHeaders(t, allowOrigin+"*", allowCredentials)
	testclient.Get(t, url+"/cors", "Origin: https://app.example").Expect(t, 429).
		ExpectHeaders(t, allowOrigin+"https://app.example", allowCredentials+"true", "Vary: Origin")
	testclient.Get(t, url+"/", origin).Expect(t, 200).ExpectHeaders(t, allowOrigin)
	testclient.Get(t, url+"/", origin, "X-API-Key: a", "X-API-Key: b", "X-API-Key: c").Expect(t, 400).ExpectHeaders(t, allowOrigin+"*")

	preflight := []string{origin, "Access-Control-Request-Method: PUT"}
	testclient.Send(t, http.MethodOptions, url+"/cors", "", preflight...).Expect(t, 200)
	testclient.Send(t, http.MethodOptions, url+"/cors", "", origin).Expect(t, 429)
	testclient.Send(t, http.MethodOptions, url+"/flood", "", preflight...).Expect(t, 200)
	testclient.Send(t, http.MethodOptions, url+"/flood", "", preflight...).Expect(t, 429)
}

func expectTighterHeaders(t *testing.T, f frontend, url string) {
	for appRemaining, isAppTighter := range map[string]bool{"0": true, "1": true, "9": true, "89": true, "98": true, "100": false, "4999": false} {
		expected := []string{"RateLimit-Limit: 100", "RateLimit-Remaining: 99", "RateLimit-Reset: 3600"}
		if isAppTighter || f.name == "traefik" { // which never adds headers to an allowed response
			expected = []string{"RateLimit-Limit: 5000", "RateLimit-Remaining: " + appRemaining, "RateLimit-Reset: 7"}
		}
		testclient.Get(t, url+"/two-limiters?remaining="+appRemaining, "X-API-Key: k"+appRemaining).
			Expect(t, 200, "GET /two-limiters").ExpectHeaders(t, expected...)
	}
	if f.name != "traefik" { // equal lengths, with the app's number the larger
		testclient.Get(t, url+"/two-limiters?remaining=99", "X-API-Key: k0").ExpectHeaders(t, "RateLimit-Limit: 100", "RateLimit-Remaining: 98")
	}
	testclient.Get(t, url+"/no-rule?remaining=3&status=429").Expect(t, 429, "GET /no-rule").ExpectHeaders(t, "RateLimit-Limit: 5000", "RateLimit-Remaining: 3")
}

func expectWebsocket(t *testing.T, url string) {
	socket, _, err := websocket.Dial(t.Context(), url+"/socket", nil)
	testenv.RequireNoError(t, err)
	defer func() { _ = socket.CloseNow() }()
	testenv.RequireNoError(t, socket.Write(t.Context(), websocket.MessageText, []byte("ping")))
	if _, message, err := socket.Read(t.Context()); string(message) != "ping" {
		t.Errorf("read %q, %v; expected ping", message, err)
	}
	if _, response, err := websocket.Dial(t.Context(), url+"/socket", nil); response == nil || response.StatusCode != http.StatusTooManyRequests {
		t.Errorf("second upgrade: error = %v, expected status 429", err)
	}
}

func expectGRPCRejection(t *testing.T, url string) {
	conn := testclient.DialGRPC(t, url)
	err := conn.Invoke(t.Context(), "/test.Closed/Call", &emptypb.Empty{}, &emptypb.Empty{})
	if status.Code(err) != codes.ResourceExhausted || len(status.Convert(err).Details()) != 1 {
		t.Errorf("error = %v, expected RESOURCE_EXHAUSTED with ErrorInfo", err)
	}
	conflicting := metadata.AppendToOutgoingContext(t.Context(), "x-api-key", "a", "x-api-key", "b", "x-api-key", "c")
	if err := conn.Invoke(conflicting, "/test.Open/Call", &emptypb.Empty{}, &emptypb.Empty{}); status.Code(err) != codes.InvalidArgument {
		t.Errorf("error with three keys = %v, expected INVALID_ARGUMENT", err)
	}
}

func TestFrontends_ExplicitAddressAndHostSources(t *testing.T) {
	for source, format := range map[string]string{"header:CF-Connecting-IP": "CF-Connecting-IP: %s", "forwarded": "Forwarded: for=%s"} {
		options := parseFlags(t, "--ip-from="+source, "--attribute-from=host=client-header:Host").Options
		for _, f := range frontends {
			t.Run(f.name+"/"+source, func(t *testing.T) {
				url := f.start(t, clientRules, options, testclient.StartUpstream(t, testclient.Echo)).url
				getViaBalancer(t, url+"/address", fmt.Sprintf(format, "192.0.2.1")).Expect(t, 200)
				getViaBalancer(t, url+"/address", fmt.Sprintf(format, "192.0.2.2")).Expect(t, 200)
				getViaBalancer(t, url+"/address", fmt.Sprintf(format, "192.0.2.1"), "X-Forwarded-For: 192.0.2.3").Expect(t, 429)

				testclient.Get(t, url+"/host", "Host: a.example").Expect(t, 200)
				testclient.Get(t, url+"/host", "Host: b.example").Expect(t, 200)
				testclient.Get(t, url+"/host", "Host: a.example").Expect(t, 429)
			})
		}
	}
}

func TestFrontends_IETFHeaderForConcurrency(t *testing.T) {
	const rules = `rules: [{id: slots, scope: global, limit: 5, window: 30s, algorithm: concurrency}]`
	const expected = `RateLimit-Policy: "slots";q=5;qu="concurrent-requests"`
	w := startProxy(t, rules, Options{Headers: wire.IETFHeaders}, testclient.Echo)
	remote := httplimit.Middleware(newRemoteClient(t, w), httplimit.Options{Headers: wire.IETFHeaders})
	for _, url := range []string{w.ProxyURL(), w.URL() + "/forward-auth", "http://" + testclient.StartUpstream(t, remote(http.HandlerFunc(testclient.Echo)).ServeHTTP)} {
		testclient.Get(t, url).Expect(t, 200).ExpectHeaders(t, expected)
	}
}
