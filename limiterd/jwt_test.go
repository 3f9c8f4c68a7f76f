package limiterd

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/internal/testjwt"
	"github.com/weir-limiter/weir/limiter/httplimit"
	"github.com/weir-limiter/weir/limiterd/internal/testclient"
)

const jwtRules = `rules:
  - {id: subject, scope: key, match: {tier: pro}, limit: 2, window: 2h}
  - {id: org, scope: tenant, limit: 3, window: 2h}
  - {id: anonymous, scope: ip, match: {tenant: ""}, limit: 2, window: 2h}
  - {id: any-key, scope: key, match: {endpoint: /any-key}, limit: 1, window: 2h}`

func TestWorker_JWTIdentifiesCaller(t *testing.T) {
	key := testjwt.NewKey(t, "a")
	provider := httptest.NewServer(testjwt.NewProvider(key))
	defer provider.Close()
	upstream := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	options := parseFlags(t, "--jwks-url", provider.URL, "--jwt-issuer", testjwt.Issuer, "--jwt-audience", testjwt.Audience,
		"--tenant-from", "jwt:org", "--tier-from", "jwt:app.plan").Options
	signHeader := func(key testjwt.Key, subject, org string) string {
		return "Authorization: Bearer " + key.Sign(t, map[string]any{"sub": subject, "org": org, "app": map[string]any{"plan": "pro"}})
	}

	for _, entryPoint := range []string{"proxy", "forward-auth", "middleware"} {
		t.Run(entryPoint, func(t *testing.T) {
			worker := startProxy(t, jwtRules, options, upstream)
			testenv.WaitUntil(t, "the key set is fetched", func() bool { return worker.config.Identity.JWT.Verify(key.Sign(t, nil)) != nil })
			middleware := httptest.NewServer(httplimit.Middleware(worker.limiter, httplimit.Options{Identity: worker.config.Identity})(upstream))
			defer middleware.Close()
			sendRequest := func(path, header string) testclient.Response {
				urls := map[string]string{"proxy": worker.ProxyURL() + path, "forward-auth": worker.URL() + "/forward-auth", "middleware": middleware.URL + path}
				return testclient.Get(t, urls[entryPoint], header, "X-Forwarded-Uri: "+path)
			}

			// Every token is new, as after a refresh.
			sendRequest("/", signHeader(key, "ann", "acme")).Expect(t, 200)
			sendRequest("/", signHeader(key, "ann", "acme")).Expect(t, 200)
			sendRequest("/", signHeader(key, "ann", "acme")).Expect(t, 429, `"rule":"subject"`)
			sendRequest("/", signHeader(key, "bob", "acme")).Expect(t, 200)
			sendRequest("/", signHeader(key, "eve", "acme")).Expect(t, 429, `"rule":"org"`)

			// A key with the text of a subject's key does not spend that subject's quota.
			sendRequest("/any-key", "X-API-Key: "+testjwt.Issuer+"#dan").Expect(t, 200)
			sendRequest("/any-key", signHeader(key, "dan", "globex")).Expect(t, 200)

			unknownKey := testjwt.NewKey(t, "a")
			sendRequest("/", signHeader(unknownKey, "joe", "initech")).Expect(t, 200)
			sendRequest("/", signHeader(unknownKey, "joe", "initech")).Expect(t, 429, `"rule":"anonymous"`)
		})
	}
}
