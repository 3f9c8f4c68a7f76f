package limiterd

import (
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/go-chi/chi/v5"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiterd/internal/testclient"
)

// Each router has the handlers login, search and files, which respond with "handler:" and their name.
const routerRules = `rules:
  - {id: login, scope: route, match: {endpoint: /login}, limit: 10000, window: 300d, algorithm: sliding_log}
  - {id: search, scope: route, match: {endpoint: /search/*}, limit: 10000, window: 300d, algorithm: sliding_log}
  - {id: files, scope: route, match: {endpoint: /files/**}, limit: 10000, window: 300d, algorithm: sliding_log}`

var plainPaths = map[string]string{"login": "/login", "search": "/search/term", "files": "/files/a/b"}

func startExpress(t *testing.T) string {
	testenv.SkipIfShort(t)
	if _, err := os.Stat("testdata/express/node_modules"); err != nil {
		testenv.SkipUnavailable(t, "Express is not installed: run make limiterd/testdata/express/node_modules")
	}
	port := strconv.Itoa(testenv.ReservePort(t))
	testenv.Start(t, "node", "testdata/express/app.js", port)
	return "127.0.0.1:" + port
}

func startChi(t *testing.T) string {
	router := chi.NewRouter()
	for pattern, name := range map[string]string{"/ready": "", "/login": "login", "/search/{term}": "search", "/files/*": "files"} {
		router.Get(pattern, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "handler:", name) })
	}
	return testclient.StartUpstream(t, router.ServeHTTP)
}

func startNginxRouter(t *testing.T) string {
	address := testenv.ReserveAddr(t)
	startNginx(t, t.TempDir(), `server {
		listen `+address+`;
		location = /ready { return 200; }
		location = /login { return 200 "handler:login"; }
		location ~ ^/search/[^/]+$ { return 200 "handler:search"; }
		location /files/ { return 200 "handler:files"; }
		location / { return 404; }
	}`)
	return address
}

// listSpellings combines spellings of the guarded paths with prefixes and suffixes that some router ignores.
func listSpellings() []string {
	var spellings []string
	for _, path := range []string{
		"/login", "/LOGIN", "/%6cogin", "/%4Cogin",
		"/search/term", "/Search/a%2Fb", "/search/..", "/search/.", "/search/%2e%2e", "/search/..%2Fready", `/search/a\b`, `/search\a`,
		"/search/a%5Cb", "/search%2Fa", "/search/;a", "/search/a%2Fb|c", "/search/%2F", "/search/..;",
		"/search/#", "/search/%20", "/search/%00", "/search/%3F", "/search/%23", "/search/%5C", "/search/%3B",
		"/files/a/b", "/files/../a", "/FILES/%2e%2e/ready", "/files/..%2F..%2Fa", `/files/..\a`, "/files//",
	} {
		for _, prefix := range []string{"", "/", "/.", "/a/..", "/a%2F..", "/a/%2E%2E", "/a;b/..", "http://127.0.0.1"} {
			spellings = append(spellings, prefix+path)
		}
		for _, suffix := range []string{"/", ";jsessionid=1", "?a=/../b", "#a", "#/../b", "/.", "/a/..", "%2F", "%3Fa/..", `\`, `\#`} {
			spellings = append(spellings, path+suffix)
		}
	}
	return spellings
}

func TestFrontends_EveryRoutedSpellingIsCharged(t *testing.T) {
	testenv.SkipIfShort(t)
	for name, startRouter := range map[string]func(*testing.T) string{"express": startExpress, "chi": startChi, "nginx": startNginxRouter} {
		t.Run(name, func(t *testing.T) {
			router := startRouter(t)
			testenv.WaitUntil(t, name+" serves /ready", testclient.HasStatus("http://"+router+"/ready", 200))
			for _, f := range frontends {
				t.Run(f.name, func(t *testing.T) { expectRoutedSpellingsCharged(t, f.start(t, routerRules, Options{}, router)) })
			}
		})
	}
}

func expectRoutedSpellingsCharged(t *testing.T, d deployment) {
	getRemaining := func() map[string]int64 {
		remaining := map[string]int64{}
		for handler, path := range plainPaths {
			decision, err := d.worker.limiter.Check(t.Context(), limiter.Request{Endpoint: path, Peek: true})
			testenv.RequireNoError(t, err)
			remaining[handler] = decision.Remaining
		}
		return remaining
	}
	routedCounts := map[string]int{}
	for _, target := range listSpellings() {
		before := getRemaining()
		handler, isRouted := strings.CutPrefix(testclient.GetRaw(t, d.url, target).Body, "handler:")
		if !isRouted || handler == "" {
			continue
		}
		routedCounts[handler]++
		if charged := before[handler] - getRemaining()[handler]; charged != 1 {
			t.Errorf("%s reached the handler %s and was charged %d, expected 1", target, handler, charged)
		}
	}
	for handler := range plainPaths {
		if routedCounts[handler] < 2 {
			t.Errorf("%d spellings reached the handler %s, expected at least 2", routedCounts[handler], handler)
		}
	}
}

func TestFrontends_TooAmbiguousPathGets400(t *testing.T) {
	for _, f := range frontends {
		if f.name == "traefik" { // which resolves the path before the check and the app see it
			continue
		}
		t.Run(f.name, func(t *testing.T) {
			d := f.start(t, routerRules, Options{}, testclient.StartUpstream(t, testclient.Echo))
			testclient.GetRaw(t, d.url, "/files/a;b/c%3Bd/e%2Ff/g%5Ch/../%2e").Expect(t, 400, `"field":"endpoint"`)
		})
	}
}

func TestProxy_EmptyChiParameterIsCharged(t *testing.T) {
	router := chi.NewRouter()
	router.Get("/users/{id}/posts", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "handler:posts") })
	const rules = "rules: [{id: posts, scope: route, match: {endpoint: /users/*/posts}, limit: 1, window: 300d}]"
	d := frontends[0].start(t, rules, Options{}, testclient.StartUpstream(t, router.ServeHTTP))
	testclient.GetRaw(t, d.url, "/users//posts").Expect(t, 200, "handler:posts")
	testclient.GetRaw(t, d.url, "/users//posts").Expect(t, 429, "")
}
