package limiterd

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/internal/testjwt"
	"github.com/weir-limiter/weir/limiterd/internal/testclient"
	"github.com/weir-limiter/weir/server/servertest"
)

func startEmptyUpstream(t *testing.T) string {
	return testclient.StartUpstream(t, func(http.ResponseWriter, *http.Request) {})
}

func TestPlans_ProxyAndNginxEnforceFromKeysAndJWTs(t *testing.T) {
	testenv.SkipIfShort(t)
	const tenantCount = 5000
	control := servertest.Start(t)
	admin := control.NewClient(t, servertest.AdminToken)
	admin.Expect(200, "PUT /rules", `{"rules":[
		{"id":"per-second","scope":"tenant","limit":1000,"window":"1s","tiers":{"slow":1}},
		{"id":"monthly","scope":"tenant","algorithm":"fixed_window","window":"billing_month","limit":1,"tiers":{"pro":3,"slow":100000}},
		{"id":"anonymous","scope":"ip","match":{"tenant":""},"limit":2,"window":"1d"}]}`)
	anchor := time.Now().AddDate(0, 0, -10).Format(time.DateOnly) // far from any boundary
	var file strings.Builder
	file.WriteString("tenant,tier,billing_anchor,key\nslow,slow,,sk_slow\n")
	for i := range tenantCount {
		fmt.Fprintf(&file, "t%d,free,%s,sk_%d\n", i, anchor, i)
	}
	admin.Expect(200, "POST /directory/import", file.String())

	signingKey := testjwt.NewKey(t, "a")
	provider := httptest.NewServer(testjwt.NewProvider(signingKey))
	defer provider.Close()
	upstream := startEmptyUpstream(t)
	worker := startWorker(t, "", parseFlags(t, "--server", control.URL, "--token", servertest.WorkerToken, "--listen", anyPort,
		"--upstream", "http://"+upstream, "--proxy-listen", anyPort, "--check-token", gatewayToken, "--tenant-from", "jwt:org",
		"--jwks-url", provider.URL, "--jwt-issuer", testjwt.Issuer, "--jwt-audience", testjwt.Audience))
	testenv.WaitUntil(t, "the worker has rules and the key set", func() bool {
		return worker.Ready() && worker.config.Identity.JWT.Verify(signingKey.Sign(t, nil)) != nil
	})
	urls := []string{worker.ProxyURL(), gateways[0].startGateway(t, worker.check.getAddress(), upstream)}
	buildJWTHeader := func(tenant string) string {
		return "Authorization: Bearer " + signingKey.Sign(t, map[string]any{"sub": "user-of-" + tenant, "org": tenant})
	}

	for i := range tenantCount {
		headers := []string{fmt.Sprint("X-API-Key: sk_", i), fmt.Sprint("Authorization: Bearer sk_", i)}
		if i%25 == 0 { // signing is slow
			headers[i/50%2] = buildJWTHeader(fmt.Sprint("t", i))
		}
		testclient.Get(t, urls[i%2], headers[0]).Expect(t, 200)
		testclient.Get(t, urls[1-i%2], headers[1]).Expect(t, 429)
	}
	for _, url := range urls {
		for _, header := range []string{"X-API-Key: sk_slow", buildJWTHeader("slow")} {
			testenv.WaitUntil(t, "the per-second limit refuses", func() bool {
				return testclient.Get(t, url, header).Status == 200 && testclient.Get(t, url, header).Status == 429
			})
		}
	}

	admin.Expect(200, "PUT /tenants/t1", `{"tier":"pro","billing_anchor":"`+anchor+`"}`)
	testenv.WaitUntil(t, "the upgrade applies", func() bool { return testclient.Get(t, urls[0], "X-API-Key: sk_1").Status == 200 })
	testclient.Get(t, urls[1], buildJWTHeader("t1")).Expect(t, 200)
	testclient.Get(t, urls[0], "X-API-Key: sk_1").Expect(t, 429, `"rule":"monthly"`)

	testenv.WaitUntil(t, "invented keys are refused", func() bool {
		return testclient.Get(t, urls[0], fmt.Sprint("X-API-Key: invented-", time.Now().UnixNano())).Status == 429
	})
	testclient.Get(t, urls[1], "X-API-Key: another").Expect(t, 429)
	admin.Expect(204, "DELETE /keys/"+worker.limiter.Directory().ComputeKeyID("sk_2").String(), "")
	testenv.WaitUntil(t, "the deleted key is anonymous", func() bool {
		return strings.Contains(testclient.Get(t, urls[0], "X-API-Key: sk_2").Body, `"rule":"anonymous"`)
	})
}

func TestDirectoryFile_AppliesAndReloads(t *testing.T) {
	path := writeFile(t, filepath.Join(t.TempDir(), "tenants.csv"), "tenant,key\nacme,sk_1\n")
	worker := startWorker(t, "rules: [{id: plan, scope: tenant, limit: 5, window: 366d, tiers: {pro: 50}}]", Config{Directory: path})
	testclient.Post(t, worker.URL()+"/check", `{"key":"sk_1","cost":2}`).Expect(t, 200, `"remaining":3`)
	writeFile(t, path, "tenant,tier,key\nacme,pro,sk_1\n")
	testenv.WaitUntil(t, "the new tier applies", func() bool {
		return strings.Contains(testclient.Post(t, worker.URL()+"/quotas", `{"key":"sk_1"}`).Body, `"limit":50,"used":2,"remaining":48`)
	})
}

func TestPlansRecipe_PrintsDocumentedOutput(t *testing.T) {
	testenv.SkipIfShort(t)
	page, err := os.ReadFile("../docs/plans.md")
	testenv.RequireNoError(t, err)
	control := servertest.Start(t)
	text := strings.NewReplacer("http://127.0.0.1:8080", control.URL, "WORKER_TOKEN", servertest.WorkerToken,
		"127.0.0.1:3000", startEmptyUpstream(t), "127.0.0.1:8000", testenv.ReserveAddr(t)).Replace(string(page))
	blocks := map[string]string{}
	for _, match := range regexp.MustCompile("(?s)```(\\w+)\n(.*?)```").FindAllStringSubmatch(text, -1) {
		blocks[match[1]] += match[2]
	}
	workDirectory := t.TempDir()
	writeFile(t, filepath.Join(workDirectory, "plans.yaml"), blocks["yaml"])
	writeFile(t, filepath.Join(workDirectory, "tenants.csv"), blocks["csv"])
	worker := startWorker(t, "", parseFlags(t, append(strings.Fields(blocks["sh"])[1:], "--listen", anyPort)...))
	testenv.WaitUntil(t, "the worker is ready", worker.Ready)

	// A write by weir returns before the worker has it. Explain is answered only after every earlier write.
	script := `weir() { "$WEIR_BINARY" "$@" && "$WEIR_BINARY" explain --tenant none > /dev/null; }` + "\n"
	var expected string
	for line := range strings.Lines(blocks["console"]) {
		if command, isCommand := strings.CutPrefix(line, "$ "); isCommand {
			script += command
		} else {
			expected += line
		}
	}
	shell := exec.CommandContext(t.Context(), "bash", "-e", "-o", "pipefail", "-c", script)
	shell.Dir = workDirectory
	shell.Env = append(os.Environ(), "WEIR_BINARY="+testenv.BuildBinary(t, "weir"), "WEIR_SERVER="+control.URL, "WEIR_TOKEN="+servertest.AdminToken)
	shell.Stderr = t.Output()
	if actual, err := shell.Output(); err != nil || string(actual) != expected {
		t.Errorf("error = %v, output:\n%s\nexpected:\n%s", err, actual, expected)
	}
}
