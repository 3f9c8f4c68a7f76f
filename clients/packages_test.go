package clients

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
)

func runProgram(t *testing.T, directory, program string, args ...string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), program, args...)
	command.Dir = directory
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", command, err, output)
	}
}

func findPackageFile(t *testing.T, pattern string) string {
	paths, _ := filepath.Glob(pattern) // the pattern is well formed
	if len(paths) != 1 {
		t.Fatalf("files matching %s = %q, expected one", pattern, paths)
	}
	return paths[0]
}

// startServer runs the program that start returns for a port, and waits until it listens.
func startServer(t *testing.T, start func(port string) *testenv.Process) (address string) {
	port := strconv.Itoa(testenv.ReservePort(t))
	process := start(port)
	address = "127.0.0.1:" + port
	testenv.WaitUntil(t, "the app listens", func() bool {
		if process.Exited() {
			t.Fatal("the app exited during startup")
		}
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return address
}

// installNodePackage returns a new project that has the packed client, Express, the driver and the example.
func installNodePackage(t *testing.T) (project string) {
	testenv.SkipIfShort(t)
	npm := testenv.RequireProgram(t, "npm")
	express, err := filepath.Abs("node/node_modules/express")
	testenv.RequireNoError(t, err)
	if _, err := os.Stat(express); err != nil {
		testenv.SkipUnavailable(t, "the Node.js client's tools are not installed: run make clients/node/node_modules")
	}
	project = t.TempDir()
	runProgram(t, "node", npm, "pack", "--pack-destination", project)
	testenv.RequireNoError(t, os.WriteFile(filepath.Join(project, "package.json"), []byte(`{"type":"module"}`), 0o600))
	// With --offline and an empty cache, a runtime dependency would fail the installation.
	runProgram(t, project, npm, "install", "--offline", "--no-audit", "--cache", t.TempDir(), findPackageFile(t, project+"/*.tgz"))
	testenv.RequireNoError(t, os.Symlink(express, filepath.Join(project, "node_modules/express")))
	for _, directory := range []string{"test", "examples"} {
		testenv.RequireNoError(t, os.CopyFS(filepath.Join(project, directory), os.DirFS("node/"+directory)))
	}
	return project
}

func TestNodeClient_InstalledPackage(t *testing.T) {
	t.Parallel()
	project := installNodePackage(t)
	startApp := func(t *testing.T, script string, env ...string) string {
		return startServer(t, func(port string) *testenv.Process {
			return testenv.StartEnv(t, append(env, "PORT="+port), "node", filepath.Join(project, script))
		})
	}
	t.Run("unit tests", func(t *testing.T) { runProgram(t, "node", "npm", "test") })
	t.Run("scenarios", func(t *testing.T) { runScenarios(t, "node", startApp(t, "test/driver.ts")) })
	t.Run("example", func(t *testing.T) {
		verifyExample(t, "node/examples/app.ts", func(env string) string { return startApp(t, "examples/app.ts", env) })
	})
}

// installPythonPackage installs the client's wheel in a new directory. The interpreter is the one beside uvicorn.
func installPythonPackage(t *testing.T) (python, directory string) {
	testenv.SkipIfShort(t)
	uvicorn, err := filepath.EvalSymlinks(testenv.RequireProgram(t, "uvicorn"))
	testenv.RequireNoError(t, err)
	python = filepath.Join(filepath.Dir(uvicorn), "python3")
	if exec.Command(python, "-c", "import build, flit_core, pip, starlette, websockets").Run() != nil {
		testenv.SkipUnavailable(t, python+" needs the packages build, flit-core, pip, starlette and websockets")
	}
	directory = t.TempDir()
	runProgram(t, "python", python, "-m", "build", "--no-isolation", "--outdir", directory)
	// With --no-index, a runtime dependency would fail the installation.
	runProgram(t, directory, python, "-m", "pip", "install", "--no-index", "--target", ".", findPackageFile(t, directory+"/*.whl"))
	return python, directory
}

func TestPythonClient_InstalledPackage(t *testing.T) {
	t.Parallel()
	python, directory := installPythonPackage(t)
	startApp := func(t *testing.T, appDirectory, app string, env ...string) string {
		return startServer(t, func(port string) *testenv.Process {
			return testenv.StartEnv(t, append(env, "PYTHONPATH="+directory), python, "-B", "-m", "uvicorn", "--app-dir", appDirectory, app,
				"--host", "127.0.0.1", "--port", port, "--http", "h11", "--lifespan", "off", "--no-proxy-headers", "--no-access-log")
		})
	}
	t.Run("unit tests", func(t *testing.T) { runProgram(t, "python", python, "-B", "-m", "unittest", "discover", "tests") })
	t.Run("scenarios", func(t *testing.T) { runScenarios(t, "python", startApp(t, "python/tests", "driver:app")) })
	t.Run("example", func(t *testing.T) {
		verifyExample(t, "python/examples/app.py", func(env string) string { return startApp(t, "python/examples", "app:app", env) })
	})
}

// verifyExample checks that an app of at most ten lines, with default options, is limited by two limiterd processes,
// keeps serving after both are killed, and is limited again when one returns.
func verifyExample(t *testing.T, sourcePath string, startApp func(env string) (address string)) {
	source, err := os.ReadFile(sourcePath)
	testenv.RequireNoError(t, err)
	if lineCount := bytes.Count(source, []byte("\n")); lineCount > 10 {
		t.Errorf("%s has %d lines, expected at most 10", sourcePath, lineCount)
	}
	manual, err := os.ReadFile("../docs/clients.md")
	if !bytes.Contains(manual, source) {
		t.Errorf("docs/clients.md does not show %s (read error: %v)", sourcePath, err)
	}

	rulesPath := writeRulesFile(t, []fields{{"id": "one", "scope": "ip", "limit": 1, "window": "100d"}})
	addresses := []string{testenv.ReserveAddr(t), testenv.ReserveAddr(t)}
	startLimiterd := func(address string) *testenv.Process {
		return testenv.Start(t, testenv.BuildBinary(t, "limiterd"), "--standalone", "--rules", rulesPath, "--listen", address, "--data", t.TempDir())
	}
	workers := []*testenv.Process{startLimiterd(addresses[0]), startLimiterd(addresses[1])}
	address := startApp("WEIR_WORKERS=http://" + strings.Join(addresses, ",http://"))
	getRoot := func() string {
		response, err := driverClient.Get("http://" + address)
		testenv.RequireNoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		testenv.RequireNoError(t, err)
		return strconv.Itoa(response.StatusCode) + " " + string(body)
	}
	isLimited := func() bool { return strings.HasPrefix(getRoot(), strconv.Itoa(http.StatusTooManyRequests)) }
	testenv.WaitUntil(t, "the app is limited", isLimited)
	for _, worker := range workers {
		worker.Kill()
	}
	for range 50 {
		if actual := getRoot(); actual != "200 hello" {
			t.Fatalf("response with every worker down = %q, expected 200 hello", actual)
		}
	}
	startLimiterd(addresses[1])
	testenv.WaitUntil(t, "the app is limited again", isLimited)
}
