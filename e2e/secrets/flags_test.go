package secrets

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
)

// startedPattern matches the log line after which a program that accepted its flags has used the URL.
var startedPattern = regexp.MustCompile(`level=(WARN|ERROR)|/console`)

func TestURLFlags_OutputOmitsPassword(t *testing.T) {
	const password, anyPort = "hunter2", "127.0.0.1:0"
	weir, limiterd := testenv.BuildBinaries(t)
	closedAddr := testenv.ReserveAddr(t)
	rulesPath := filepath.Join(t.TempDir(), "rules.yaml")
	testenv.RequireNoError(t, os.WriteFile(rulesPath, []byte("rules: []"), 0o600))
	worker := []string{limiterd, "--listen", anyPort, "--data", t.TempDir()}
	fileWorker := slices.Concat(worker, []string{"--rules", rulesPath, "--secret", "a phrase of sufficient length"})
	server := []string{weir, "serve", "--listen", anyPort}
	sqlitePath := filepath.Join(t.TempDir(), "weir.db")

	for name, test := range map[string]struct {
		scheme string
		// command ends with the flag that takes the URL.
		command []string
	}{
		"limiterd --server":    {"http", slices.Concat(worker, []string{"--standalone", "--token", "t", "--server"})},
		"limiterd --redis":     {"redis", slices.Concat(fileWorker, []string{"--redis"})},
		"limiterd --upstream":  {"http", slices.Concat(fileWorker, []string{"--standalone", "--proxy-listen", anyPort, "--upstream"})},
		"serve --database":     {"postgres", slices.Concat(server, []string{"--database"})},
		"serve --webhook":      {"http", slices.Concat(server, []string{"--database", sqlitePath, "--webhook"})},
		"rules list --server":  {"http", []string{weir, "rules", "list", "--token", "t", "--server"}},
		"tail --server":        {"http", []string{weir, "tail", "--token", "t", "--server"}},
		"check --worker":       {"http", []string{weir, "check", "--tenant", "acme", "--worker"}},
		"admin link --server":  {"http", []string{weir, "admin", "link", "--database", sqlitePath, "--server"}},
		"database copy source": {"postgres", []string{weir, "database", "copy", sqlitePath}},
	} {
		t.Run(name, func(t *testing.T) {
			for _, url := range []string{
				"user:" + password + "@" + closedAddr,
				test.scheme + "://user:" + password + "@" + closedAddr,
				test.scheme + "://user:" + password + "%@" + closedAddr,
				"gopher://user:" + password + "@" + closedAddr,
			} {
				t.Chdir(t.TempDir()) // a value without a scheme may be taken for a file name
				process := testenv.Start(t, test.command[0], append(slices.Clone(test.command[1:]), url)...)
				testenv.WaitUntil(t, "the program exits or uses the URL", func() bool {
					return process.Exited() || startedPattern.MatchString(process.Output())
				})
				process.Kill()
				if output := process.Output(); strings.Contains(output, password) || strings.Contains(output, "unknown flag") {
					t.Errorf("%s: output = %q, expected it to use the flag and omit the password", url, output)
				}
			}
		})
	}
}
