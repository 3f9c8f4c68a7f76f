package limiterd

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/weir-limiter/weir/limiterd/internal/testclient"
)

const gatewayRules = `rules:
  - {id: two, scope: key, limit: 2, window: 2h}
  - {id: login, scope: ip, match: {endpoint: /login, method: POST}, limit: 1, window: 1h}
  - {id: closed, scope: route, match: {endpoint: /closed/**}, limit: 0, window: 1h}
  - {id: slot, scope: route, match: {endpoint: /slow}, limit: 1, window: 1h, algorithm: concurrency}`

func TestGateways_ShippedFiles(t *testing.T) {
	for _, gateway := range gateways {
		t.Run(gateway.name, func(t *testing.T) {
			var crashCount atomic.Int64
			app := testclient.StartUpstream(t, func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/crash" {
					crashCount.Add(1)
					panic(http.ErrAbortHandler)
				}
				testclient.Echo(w, r)
			})
			d := gateway.start(t, gatewayRules, Options{}, app)

			expectRelayedDecisions(t, gateway, d.url)
			expectNoBypass(t, d.url)
			expectRelayedTicket(t, d)
			http.DefaultClient.CloseIdleConnections() // on a reused connection HAProxy reports this failure by closing it
			testclient.Post(t, d.url+"/crash", "").Expect(t, 502)
			if actual := crashCount.Load(); actual != 1 {
				t.Errorf("a request that failed in the app was sent %d times, expected once", actual)
			}

			d.worker.stop()
			response := testclient.Post(t, d.url+"/login", "hello")
			if gateway.name == "traefik" { // which cannot fail open
				response.Expect(t, 500)
			} else {
				response.Expect(t, 200, "POST /login body=hello")
			}
		})
	}
}

func expectRelayedDecisions(t *testing.T, gateway frontend, url string) {
	testclient.Get(t, url, "Weir-Ticket: forged").Expect(t, 200, "token=. ticket=.").ExpectHeaders(t, "RateLimit-Limit: ")
	testclient.Get(t, url+"/?status=403").Expect(t, 403, "GET /")
	allowed := testclient.Post(t, url+"/a?b=c", "hello", "Authorization: Bearer k").Expect(t, 200, "POST /a?b=c body=hello")
	testclient.Get(t, url, "X-API-Key: k").Expect(t, 200)
	if gateway.name != "traefik" { // which can neither add headers to an allowed response nor omit one from the check
		allowed.ExpectHeaders(t, "RateLimit-Limit: 2", "RateLimit-Remaining: 1", "RateLimit-Reset: 3600", "Retry-After: ")
		testclient.Post(t, url, "", "Content-Type: text/plain", "Content-Type: application/json").Expect(t, 200)
	}
	rejected := testclient.Post(t, url+"/page.html", "hello", "X-API-Key: k").Expect(t, 429, `"rule":"two"`)
	rejected.ExpectHeaders(t, fmt.Sprint("Retry-After: ", rejected.ParseReply(t).RetryAfterSeconds),
		"RateLimit-Limit: 2", "RateLimit-Remaining: 0", "Content-Type: application/json")
	testclient.Get(t, url+"/closed").Expect(t, 429, `"reason":"never_fits"`).ExpectHeaders(t, "Retry-After: ")
}

func expectNoBypass(t *testing.T, url string) {
	testclient.Post(t, url+"/login", "").Expect(t, 200)
	testclient.Post(t, url+"/login", "", "X-Forwarded-For: 192.0.2.1", "X-Forwarded-Uri: /", "X-Forwarded-Method: GET").Expect(t, 429)
	testclient.Post(t, url+"/login", "", "Connection: X-Forwarded-Uri, X-Forwarded-Method, X-Forwarded-For").Expect(t, 429)
	testclient.Post(t, url+"//a/../%6cogin/?cost=0", "").Expect(t, 429)
	testclient.Get(t, url+"/closed/..%2Fopen").Expect(t, 429)
	testclient.Get(t, url+"/closed/"+strings.Repeat("a", 7000)).Expect(t, 429)
	testclient.Get(t, url, "X-API-Key: a", "X-API-Key: b", "X-API-Key: k").Expect(t, 400, "more than two")
	// The sizes around 15,000 fit HAProxy's buffer in the request, and perhaps not in the check.
	for _, size := range []int{7000, 14_800, 15_000, 15_100, 15_200, 70_000, 900_000} {
		// A gateway may close the connection instead of responding to the largest.
		response, err := testclient.Do(http.DefaultClient, http.MethodGet, url+"/closed/"+strings.Repeat("a", 40), "", "X-Padding: "+strings.Repeat("x", size))
		if err == nil && response.Status/100 != 4 {
			t.Errorf("status with a header of %d bytes = %d, expected 4xx", size, response.Status)
		}
	}
}

func expectRelayedTicket(t *testing.T, d deployment) {
	_, ticket, _ := strings.Cut(testclient.Get(t, d.url+"/slow").Expect(t, 200).Body, "ticket=")
	testclient.Get(t, d.url+"/slow").Expect(t, 429, `"reason":"concurrency"`)
	testclient.Post(t, d.worker.URL()+"/settle", `{"ticket":"`+strings.TrimSuffix(ticket, ".")+`"}`, "Weir-Token: "+gatewayToken).Expect(t, 200)
	testclient.Get(t, d.url+"/slow").Expect(t, 200)
}
