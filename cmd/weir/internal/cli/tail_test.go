package cli_test

import (
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
)

func TestTail_PrintsFilteredAndSanitizedDecision(t *testing.T) {
	server, serverFlags := startServer(t)
	workerFlag := startWorker(t, server)
	const rules = "rules: [{id: a, scope: tenant, limit: 2, window: 1d, match: {endpoint: /a/**, model: large}}]"
	expectCommand(t, 0, "rules apply --wait "+writeFile(t, rules)+serverFlags)
	expectCommand(t, 1, "tail --key hunter2"+serverFlags, "takes a fingerprint")
	expectCommand(t, 1, "tail --outcome maybe"+serverFlags, "outcome")
	results := make(chan commandResult, 1)
	go func() { results <- runCommand(t.Context(), "tail -n 1 --outcome refused"+serverFlags) }()
	testenv.WaitUntil(t, "tail prints a refusal", func() bool {
		runCommand(t.Context(), "check --tenant acme --endpoint /a/\x1b[2J --key hunter2-of-a-customer -a model=large"+workerFlag)
		return len(results) > 0
	})
	result := <-results
	if result.status != 0 || strings.Count(result.stdout, "\n") != 1 || !strings.Contains(result.stdout, "model=large tenant=acme (0/2 left)") {
		t.Errorf("result = %+v, expected one line with the caller and the balance", result)
	}
	if strings.ContainsRune(result.stdout, '\x1b') || strings.Contains(result.stdout, "hunter2") {
		t.Errorf("output = %q, expected no escape character and no API key", result.stdout)
	}
}
