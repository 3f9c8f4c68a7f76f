package limiterd

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter/wire"
	"github.com/weir-limiter/weir/limiterd/internal/testclient"
)

// fetchScript sends PUT requests, each to a new URL so that the browser's preflight cache is not used.
// It returns what a page can see of each: "status remaining hasRetryAfter rule", or the error.
const fetchScript = `(async () => {
	const results = [];
	for (const [i, credentials] of ["omit", "omit", "omit", "omit", "omit", "include"].entries()) {
		try {
			const response = await fetch(%q + "/api/" + i, {method: "PUT", credentials});
			const body = await response.json();
			results.push(response.ok ? "200" : [response.status, response.headers.get("RateLimit-Remaining"), response.headers.has("Retry-After"), body.rule].join(" "));
		} catch (error) {
			results.push(error.name);
		}
	}
	document.body.innerHTML = "<output></output>";
	document.querySelector("output").textContent = results.join(", ");
})(), true`

func startBrowser(t *testing.T) context.Context {
	ctx, stopAllocator := chromedp.NewExecAllocator(t.Context(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testenv.RequireProgram(t, "chromium")),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)...)
	t.Cleanup(stopAllocator)
	ctx, stopBrowser := chromedp.NewContext(ctx)
	t.Cleanup(stopBrowser)
	return ctx
}

func TestFrontends_BrowserReadsRejection(t *testing.T) {
	const rules = `rules: [{id: four, scope: ip, match: {endpoint: /api/*}, limit: 4, window: 4h}]`
	const allowed, rejected = "200, 200, 200, 200, ", "429 0 true four"
	browser := startBrowser(t)
	servePage := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<!doctype html><body>") })
	listedOrigin := "http://" + testclient.StartUpstream(t, servePage)
	otherOrigin := "http://" + testclient.StartUpstream(t, servePage)
	var preflightCount atomic.Int64
	app := testclient.StartUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodOptions {
			preflightCount.Add(1)
		}
		w.Header().Set("Access-Control-Allow-Origin", r.Header.Get("Origin"))
		w.Header().Set("Access-Control-Allow-Credentials", "true")
		w.Header().Set("Access-Control-Allow-Methods", "PUT")
		fmt.Fprint(w, "{}")
	})
	for _, f := range frontends {
		for _, page := range []struct{ name, origin, expected string }{
			{"listed origin", listedOrigin, allowed + rejected + ", " + rejected},
			{"other origin", otherOrigin, allowed + rejected + ", TypeError"},
		} {
			t.Run(f.name+"/"+page.name, func(t *testing.T) {
				url := f.start(t, rules, Options{CORSOrigins: []wire.Origin{wire.Origin(listedOrigin)}}, app).url
				preflightCount.Store(0)
				testenv.RequireNoError(t, chromedp.Do(browser, chromedp.Navigate(page.origin)))
				_, err := chromedp.Run(browser, chromedp.Evaluate[bool](fmt.Sprintf(fetchScript, url)))
				testenv.RequireNoError(t, err)
				actual, err := chromedp.Run(browser, chromedp.Text("output"))
				if err != nil || actual != page.expected || preflightCount.Load() != 6 {
					t.Errorf("results = %q after %d preflights, %v; expected %q after 6", actual, preflightCount.Load(), err, page.expected)
				}
			})
		}
	}
}
