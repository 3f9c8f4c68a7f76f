package compat

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/testcluster"
	"github.com/weir-limiter/weir/internal/testenv"
)

// releaseCommit is also the name of the release's directory in testdata.
const releaseCommit = "d14fcfa"

func readFixture(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", releaseCommit, path))
	testenv.RequireNoError(t, err)
	return string(data)
}

// runCommand returns the output of a command, which must succeed.
func runCommand(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return string(output)
}

func TestGoAPI_DocumentedNamesCompile(t *testing.T) {
	testenv.SkipIfShort(t)
	runCommand(t, exec.Command(testenv.RequireProgram(t, "go"), "vet", "./testdata/documented_api"))
}

// flagPattern matches a flag where --help defines it, not where a description mentions it, or a variable.
var flagPattern = regexp.MustCompile(`(?m)^ {1,6}(?:(-[a-z]), )?(--[][a-z-]+)|(\$WEIR_[A-Z_]+)`)

func TestHelp_ListsReleasedFlagsAndVariables(t *testing.T) {
	for line := range strings.Lines(readFixture(t, "flags.txt")) {
		command, expectedNames, _ := strings.Cut(line, ":")
		words := strings.Fields(command)
		help := runCommand(t, exec.Command(testenv.BuildBinary(t, words[0]), append(words[1:], "--help")...))
		var names []string
		for _, match := range flagPattern.FindAllStringSubmatch(help, -1) {
			names = append(names, match[1:]...)
		}
		for expected := range strings.FieldsSeq(expectedNames) {
			if !slices.Contains(names, expected) {
				t.Errorf("%s --help does not list %s", command, expected)
			}
		}
	}
}

func TestMetrics_IncludeDocumentedNames(t *testing.T) {
	cluster := testcluster.New(t)
	server := cluster.AddServer(testenv.CreateDatabase(t))
	cluster.AddWorker(server.Addr, testenv.StartRedis(t).URL)
	quotas := testcluster.ListQuotas(10)
	cluster.SetRules(testcluster.FormatQuotas(quotas))
	testcluster.SendBurst(t, cluster.Workers, 20, quotas[0].NewRequest("acme"))
	var pages string
	for _, node := range cluster.ListNodes() {
		page, err := node.Call(http.MethodGet, "/metrics", nil)
		testenv.RequireNoError(t, err)
		pages += string(page)
	}
	for expected := range strings.FieldsSeq(readFixture(t, "metrics.txt")) {
		if !strings.Contains(pages, "# TYPE "+expected+" ") {
			t.Errorf("neither the server nor the worker has the metric %s", expected)
		}
	}
}
