package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/server/servertest"
)

// upProcess is a `weir up` that has printed its welcome.
type upProcess struct {
	*testenv.Process
	api, checks servertest.Client
}

func buildUpArgs(args ...string) []string {
	return append([]string{"up", "--listen=127.0.0.1:0", "--check-listen=127.0.0.1:0", "--rls-listen=127.0.0.1:0"}, args...)
}

func startUp(t *testing.T, env []string, args ...string) upProcess {
	t.Helper()
	p := testenv.StartEnv(t, env, testenv.BuildBinary(t, "weir"), buildUpArgs(args...)...)
	testenv.WaitUntil(t, "the welcome", func() bool { return p.Exited() || strings.Contains(p.Output(), "; done") })
	return upProcess{p, servertest.Client{T: t, URL: findInOutput(t, p, `API +(\S+)`), Token: servertest.AdminToken},
		servertest.Client{T: t, URL: findInOutput(t, p, `Checks +(\S+)/check`)}}
}

var configuredTokens = []string{"WEIR_ADMIN_TOKEN=" + servertest.AdminToken, "WEIR_WORKER_TOKEN=" + servertest.WorkerToken}

func findInOutput(t *testing.T, p *testenv.Process, pattern string) string {
	t.Helper()
	found := regexp.MustCompile(pattern).FindStringSubmatch(p.Output())
	if found == nil {
		t.Fatalf("output = %s, expected a match of %s", p.Output(), pattern)
	}
	return found[1]
}

func stopProcess(t *testing.T, p *testenv.Process) {
	t.Helper()
	p.Signal(syscall.SIGTERM)
	testenv.RequireNoError(t, p.Wait())
}

func runWeir(t *testing.T, args ...string) string {
	t.Helper()
	p := testenv.Start(t, testenv.BuildBinary(t, "weir"), args...)
	testenv.RequireNoError(t, p.Wait())
	lines := strings.Split(strings.TrimSpace(p.Output()), "\n")
	return lines[len(lines)-1]
}

func expectWeirFailure(t *testing.T, cause string, args ...string) {
	t.Helper()
	p := testenv.Start(t, testenv.BuildBinary(t, "weir"), args...)
	if p.Wait() == nil || !strings.Contains(p.Output(), cause) {
		t.Errorf("weir %v: output = %s, expected a failure with %q", args, p.Output(), cause)
	}
}

const threeAllowedThenRefused = "200 200 200 429"

func runShell(script string, env ...string) (output string, _ error) {
	command := exec.Command("sh", "-c", script)
	command.Env = append([]string{"PATH=" + os.Getenv("PATH")}, env...)
	combined, err := command.CombinedOutput()
	return string(combined), err
}

// runWelcomeCommands runs the two commands of the welcome text, and returns the statuses of the checks.
func (up upProcess) runWelcomeCommands(t *testing.T, env ...string) string {
	t.Helper()
	testenv.RequireProgram(t, "curl")
	output, err := runShell(findInOutput(t, up.Process, `(?s)(curl -X PUT.*?}')\n`), env...)
	if err != nil || !strings.Contains(output, `"id":"hello"`) {
		t.Fatalf("output = %s (%v), expected the saved rule", output, err)
	}
	output, err = runShell(findInOutput(t, up.Process, `(for i in.*)`), env...)
	testenv.RequireNoError(t, err)
	var statuses []string
	for _, match := range regexp.MustCompile(`HTTP/1.1 (\d+)`).FindAllStringSubmatch(output, -1) {
		statuses = append(statuses, match[1])
	}
	return strings.Join(statuses, " ")
}

func TestWelcome_WithConfiguredTokens(t *testing.T) {
	const checkToken = "check-token-of-a-test"
	up := startUp(t, configuredTokens, "--data", t.TempDir(), "--check-token", checkToken)
	if strings.Contains(up.Output(), checkToken) {
		t.Errorf("output = %s, expected no check token", up.Output())
	}
	output, err := runShell(findInOutput(t, up.Process, `(for i in.*)`))
	if err == nil || !strings.Contains(output, "WEIR_CHECK_TOKEN: export it with the value of --check-token") {
		t.Errorf("output without the variable = %s (%v), expected instructions", output, err)
	}
	if statuses := up.runWelcomeCommands(t, append(configuredTokens, "WEIR_CHECK_TOKEN="+checkToken)...); statuses != threeAllowedThenRefused {
		t.Errorf("statuses = %s, expected %s", statuses, threeAllowedThenRefused)
	}
}

func TestUp_WriteIsEnforcedBeforeResponse(t *testing.T) {
	up := startUp(t, configuredTokens, "--data", t.TempDir())
	for limit := 1; limit <= 30; limit++ {
		up.api.Expect(200, "PUT /rules", fmt.Sprintf(`{"rules":[{"id":"a","scope":"global","limit":%d,"window":"1s"}]}`, limit))
		up.checks.Expect(200, "POST /check", `{"cost":0}`).ExpectContains(fmt.Sprintf(`"limit":%d,`, limit))
	}
}

func TestWelcome_CommandsGive429OnEveryStart(t *testing.T) {
	data := filepath.Join(t.TempDir(), "my data")
	first := startUp(t, nil, "--data", data)
	if statuses := first.runWelcomeCommands(t); statuses != threeAllowedThenRefused {
		t.Errorf("statuses = %s, expected %s", statuses, threeAllowedThenRefused)
	}
	token := findInOutput(t, first.Process, `Admin token +(\S+)`)
	expectWeirFailure(t, "another weir up", buildUpArgs("--data", data)...)
	stopProcess(t, first.Process)

	second := startUp(t, nil, "--data", data)
	if statuses := second.runWelcomeCommands(t); !strings.HasSuffix(statuses, "429 429 429") {
		t.Errorf("statuses after a restart = %s, expected the counter to be still exhausted", statuses)
	}
	if strings.Contains(second.Output(), token) || findInOutput(t, second.Process, `#token=(\S+)`) == findInOutput(t, first.Process, `#token=(\S+)`) {
		t.Errorf("output of the second start = %s, expected a new link and no token", second.Output())
	}
	second.api.Token = token
	second.api.Expect(200, "GET /usage", "").ExpectContains("acme")
	testenv.RequireNoError(t, filepath.Walk(data, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v, expected access for the owner only", path, info.Mode())
		}
		return nil
	}))
}

func TestUpDemo_LeavesNoFiles(t *testing.T) {
	data := filepath.Join(t.TempDir(), "real")
	demo := startUp(t, append(configuredTokens, "WEIR_DATA="+data, "WEIR_DEMO=true"))
	testenv.WaitUntil(t, "demo traffic is refused", func() bool {
		return servertest.Decode[struct{ Refused int }](demo.api.Expect(200, "GET /stats", "")).Refused > 0
	})
	demo.api.Expect(200, "GET /", "").ExpectContains("<form")
	stopProcess(t, demo.Process)
	for _, directory := range []string{data, findInOutput(t, demo.Process, `Data +(\S+)`)} {
		if _, err := os.Stat(directory); err == nil {
			t.Errorf("%s exists, expected the demo to leave no directory", directory)
		}
	}
	if output := demo.Output(); strings.Contains(output, servertest.AdminToken) || strings.Contains(output, servertest.WorkerToken) {
		t.Errorf("output = %s, expected no configured token", output)
	}
}

func TestAdmin_RecoversAccess(t *testing.T) {
	data := t.TempDir()
	expectWeirFailure(t, "--data or --database", "admin", "link", "--data", data)
	up := startUp(t, nil, "--data", data)
	up.api.Token = runWeir(t, "admin", "token", "rescue", "--data", data)
	up.api.Expect(200, "GET /me", "").ExpectContains("token:rescue", "admin")
	first := runWeir(t, "admin", "password", "ann", "--data", data)
	if runWeir(t, "admin", "password", "ann", "--data", data) == first {
		t.Errorf("second password = %s, expected it to differ from the first", first)
	}
	if link := runWeir(t, "admin", "link", "--data", data, "--server", up.api.URL); !strings.HasPrefix(link, up.api.URL+"/console/sign-in#token=") {
		t.Errorf("link = %s, expected a sign-in link to %s", link, up.api.URL)
	}
	up.api.Expect(200, "GET /audit", "").ExpectContains(`"actor":"command line"`, "user.create", "user.update", "link.create")
}

func TestUp_RejectsInvalidWebhook(t *testing.T) {
	expectWeirFailure(t, "--webhook: must be a complete", buildUpArgs("--data", t.TempDir(), "--webhook", "hooks.example.com/T000")...)
}

func TestUp_TLSSurvivesInvalidRenewal(t *testing.T) {
	certificateSource := httptest.NewTLSServer(nil)
	defer certificateSource.Close()
	directory := t.TempDir()
	writePEM := func(name, kind string, der []byte) string {
		path := filepath.Join(directory, name)
		testenv.RequireNoError(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	der, err := x509.MarshalPKCS8PrivateKey(certificateSource.TLS.Certificates[0].PrivateKey)
	testenv.RequireNoError(t, err)
	cert := writePEM("cert.pem", "CERTIFICATE", certificateSource.Certificate().Raw)
	key := writePEM("key.pem", "PRIVATE KEY", der)
	expectWeirFailure(t, "must be set together", buildUpArgs("--data", directory, "--tls-cert", cert)...)
	up := startUp(t, configuredTokens, "--data", directory, "--tls-cert", cert, "--tls-key", key)
	writePEM("cert.pem", "CERTIFICATE", []byte("half of a renewal"))
	response, err := certificateSource.Client().Get(up.api.URL + "/readyz")
	testenv.RequireNoError(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK || response.TLS.Version < tls.VersionTLS12 {
		t.Errorf("status %d over TLS version %x, expected 200 over 1.2 or later", response.StatusCode, response.TLS.Version)
	}
}

func TestDatabaseCopy_MovesAndRestores(t *testing.T) {
	data := t.TempDir()
	postgres := testenv.CreateDatabase(t)
	backup := filepath.Join(t.TempDir(), "weir.db")
	const check = `{"key":"k_123","tenant":"acme"}`
	original := startUp(t, configuredTokens, "--data", data)
	original.api.Expect(201, "PUT /rules/quota", `{"scope":"tenant","match":{"key":"k_123"},"limit":1,"window":"30d"}`)
	original.api.Expect(200, "POST /rules/quota/overrides", `{"match":{"tenant":"big"},"limit":9}`)
	original.checks.Expect(200, "POST /check", check)
	stopProcess(t, original.Process)

	runWeir(t, "database", "copy", filepath.Join(data, "weir.db"), postgres)
	expectWeirFailure(t, "is not empty", "database", "copy", filepath.Join(data, "weir.db"), postgres)
	moved := startUp(t, nil, "--data", data, "--database", postgres)
	moved.checks.Expect(429, "POST /check", check)
	runWeir(t, "database", "copy", postgres, backup)

	restored := startUp(t, nil, "--data", filepath.Dir(backup))
	restored.checks.Expect(200, "POST /check", `{"key":"k_123","tenant":"acme","cost":0}`).ExpectContains("quota")
	for path, substring := range map[string]string{"rules": "big", "revisions": "override", "tokens": "WEIR_ADMIN_TOKEN", "usage": "acme"} {
		restored.api.Expect(200, "GET /"+path, "").ExpectContains(moved.api.Expect(200, "GET /"+path, "").ExpectContains(substring).Body)
	}
	restored.api.Expect(204, "DELETE /rules/quota", "", `If-Match: "2"`)
}
