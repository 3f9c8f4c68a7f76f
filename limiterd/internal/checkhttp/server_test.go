package checkhttp

import (
	"testing"

	"github.com/weir-limiter/weir/limiterd/internal/testclient"
)

func TestServer_RequiresToken(t *testing.T) {
	url := startServer(t, twoPerKey, Config{Token: "secret"}).url
	for _, path := range []string{"/check", "/check/batch", "/settle"} {
		testclient.Post(t, url+path, `{"key":"k"}`).Expect(t, 401, "--check-token")
		testclient.Post(t, url+path, `{"key":"k"}`, "Authorization: Bearer secre").Expect(t, 401)
	}
	testclient.Get(t, url+"/forward-auth", "Authorization: Bearer secret").Expect(t, 403, tokenHeader)
	testclient.Get(t, url+"/forward-auth", "Authorization: Bearer k", tokenHeader+": secret").Expect(t, 200)
	testclient.Post(t, url+"/check", `{"key":"k"}`, "Authorization: Bearer secret").Expect(t, 200, `"remaining":0`)
	for _, path := range []string{"/healthz", "/readyz", "/metrics"} {
		testclient.Get(t, url+path).Expect(t, 200)
	}
}

func TestProfile_RequiresFlagAndToken(t *testing.T) {
	const token = "Authorization: Bearer secret"
	testclient.Get(t, startServer(t, twoPerKey, Config{}).url+profilesPath+"heap").Expect(t, 404)
	url := startServer(t, twoPerKey, Config{Profiling: true, Token: "secret"}).url + profilesPath
	testclient.Get(t, url+"heap").Expect(t, 401)
	testclient.Get(t, url+"goroutine?debug=1", token).Expect(t, 200, "goroutine profile")
	testclient.Get(t, url+"trace?seconds=0.01", token).Expect(t, 200, " trace")
	testclient.Get(t, url+"cmdline", token).Expect(t, 404)
}
