package cli_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/weir-limiter/weir/cmd/weir/internal/cli"
	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiterd"
	"github.com/weir-limiter/weir/server/servertest"
)

const twoRules = `rules:
  - {id: a, scope: tenant, limit: 2, window: 24 hours, match: {endpoint: /a/**}}
  - {id: b, scope: key, limit: 5, window: 1m, overrides: [{match: {key: hunter2-of-a-customer}, limit: 9}]}
`

const ruleARaised = "rules: [{id: a, scope: tenant, limit: 3, window: 1d, match: {endpoint: /a/**}}]"

type commandResult struct {
	stdout, stderr string
	status         int
}

// runCommand runs a command line, split at spaces, as cmd/weir would.
func runCommand(ctx context.Context, commandLine string) (result commandResult) {
	var stdout, stderr strings.Builder
	parser := kong.Must(&cli.Commands{}, kong.Writers(&stdout, &stderr), kong.Exit(func(status int) { result.status = status }),
		kong.BindTo(ctx, (*context.Context)(nil)))
	command, err := parser.Parse(strings.Split(commandLine, " "))
	if err == nil {
		err = command.Run()
	}
	if err != nil {
		fmt.Fprintln(&stderr, err)
		result.status = 1
	}
	var exitCoder kong.ExitCoder
	if errors.As(err, &exitCoder) {
		result.status = exitCoder.ExitCode()
	}
	result.stdout = stdout.String()
	result.stderr = stderr.String()
	return result
}

// expectCommand checks a command's exit status, and that its output contains each substring, ignoring spacing.
func expectCommand(t *testing.T, status int, commandLine string, substrings ...string) commandResult {
	t.Helper()
	result := runCommand(t.Context(), commandLine)
	output := strings.Join(strings.Fields(result.stdout+result.stderr), " ")
	if result.status != status {
		t.Fatalf("weir %s: status = %d, expected %d; output: %s", commandLine, result.status, status, output)
	}
	for _, substring := range substrings {
		if !strings.Contains(output, substring) {
			t.Fatalf("weir %s: output = %q, expected it to contain %q", commandLine, output, substring)
		}
	}
	return result
}

func writeFile(t *testing.T, text string) (path string) {
	path = filepath.Join(t.TempDir(), "rules.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func startServer(t *testing.T) (_ *servertest.Server, serverFlags string) {
	server := servertest.Start(t)
	return server, " --server " + server.URL + " --token " + servertest.AdminToken
}

func startWorker(t *testing.T, server *servertest.Server) (workerFlag string) {
	worker, err := limiterd.Start(t.Context(), limiterd.Config{
		Server: server.URL, Token: servertest.WorkerToken, Standalone: true, Listen: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = worker.Wait() })
	testenv.WaitUntil(t, "the worker has rules", worker.Ready)
	return " --worker " + worker.URL()
}
