package limiterd

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter/wire"
	"github.com/weir-limiter/weir/limiterd/internal/testclient"
)

func TestSettle_OnAnotherWorker(t *testing.T) {
	const rules = `rules:
  - {id: tokens, scope: tenant, limit: 1000, window: 300d, consistency: strict}
  - {id: slot, scope: user, limit: 1, window: 1h, algorithm: concurrency}`
	config := Config{Secret: "a long random phrase", Redis: testenv.StartRedis(t).URL, StrictTimeout: 20 * time.Second}
	one := startWorker(t, rules, config).URL()
	other := startWorker(t, rules, config).URL()
	settle := func(ticket, rest string) testclient.Response {
		return testclient.Post(t, other+"/settle", `{"ticket":"`+ticket+`"`+rest+`}`)
	}

	ticket := testclient.Post(t, one+"/check", `{"tenant":"a","cost":400,"request_id":"r"}`).Expect(t, 200).ParseReply(t).Ticket
	settle(ticket, `,"cost":100`).Expect(t, 200, `{"counted":true}`)
	settle(ticket, `,"cost":0`).Expect(t, 200, `{"counted":false}`)
	testclient.Post(t, one+"/check", `{"tenant":"a","cost":100}`).Expect(t, 200, `"remaining":800`)

	ticket = testclient.Post(t, one+"/check", `{"user":"u"}`).Expect(t, 200).ParseReply(t).Ticket
	testclient.Post(t, other+"/check", `{"user":"u"}`).Expect(t, 429, `"reason":"concurrency"`)
	settle(ticket, "").Expect(t, 200)
	testclient.Post(t, other+"/check", `{"user":"u"}`).Expect(t, 200)

	settle("AAAA"+ticket[4:], "").Expect(t, 400, wire.InvalidTicket)
	settle(ticket, `,"status":42`).Expect(t, 400, "status:")
	settle("", "").Expect(t, 400, "ticket: missing")
}

func TestMetrics_KeysAddNoSeries(t *testing.T) {
	url := startWorker(t, twoPerKey, Config{}).URL()
	countSeries := func() int {
		return len(regexp.MustCompile(`(?m)^weir_`).FindAllString(testclient.Get(t, url+"/metrics").Expect(t, 200).Body, -1))
	}
	var after1000 int
	for round := range 100 {
		checks := make([]string, 1000)
		for i := range checks {
			checks[i] = fmt.Sprintf(`{"key":"k%d-%d","tenant":"t%[1]d-%[2]d","endpoint":"/%[1]d/%[2]d"}`, round, i)
		}
		testclient.Post(t, url+"/check/batch", `{"checks":[`+strings.Join(checks, ",")+`]}`).Expect(t, 200)
		if round == 0 {
			after1000 = countSeries()
		}
	}
	if actual := countSeries(); actual != after1000 || actual == 0 {
		t.Errorf("%d series after 1,000 keys and %d after 100,000, expected the same", after1000, actual)
	}
}

func TestListeners_ServeTLS(t *testing.T) {
	certified := httptest.NewTLSServer(nil) // has a certificate for 127.0.0.1, and a client that trusts it
	defer certified.Close()
	key, err := x509.MarshalPKCS8PrivateKey(certified.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	writePEM := func(kind string, der []byte) string {
		return writeFile(t, filepath.Join(t.TempDir(), "pem"), string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	w := startProxy(t, twoPerKey, Options{TLSCert: writePEM("CERTIFICATE", certified.Certificate().Raw), TLSKey: writePEM("PRIVATE KEY", key)}, testclient.Echo)
	for _, url := range []string{w.URL() + "/forward-auth", w.ProxyURL()} {
		if a, err := testclient.Do(certified.Client(), http.MethodGet, url, "", "X-API-Key: k"); err != nil || a.Header.Get("RateLimit-Limit") != "2" || url[:6] != "https:" {
			t.Errorf("%s: response = %+v, %v; expected https and RateLimit-Limit 2", url, a, err)
		}
	}
	roots := certified.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
	conn, err := grpc.NewClient(w.RLSAddress(), grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{RootCAs: roots})))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if _, err := grpc_health_v1.NewHealthClient(conn).Check(context.Background(), &grpc_health_v1.HealthCheckRequest{}); err != nil {
		t.Error(err)
	}
}
