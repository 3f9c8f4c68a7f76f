package cli_test

import (
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
)

func TestUsage_TableAndCSV(t *testing.T) {
	server, serverFlags := startServer(t)
	workerFlag := startWorker(t, server)
	expectCommand(t, 0, "rules apply --wait "+writeFile(t, ruleARaised)+serverFlags)
	expectCommand(t, 0, "check --tenant Café-Nord --endpoint /a/1 --cost 2"+workerFlag)
	expectCommand(t, 0, "check --tenant acme --endpoint /a/1"+workerFlag)
	testenv.WaitUntil(t, "the usage is stored", func() bool {
		return strings.Contains(runCommand(t.Context(), "usage"+serverFlags).stdout, "Total under a: 3.")
	})
	expectCommand(t, 0, "usage --limit 1"+serverFlags, "TENANT RULE REGION COST Café-Nord a default 2", "--offset 1", "Total under a: 3.")
	const expected = "\uFEFFtenant,rule,region,cost\r\n\"Café-Nord\",\"a\",\"default\",2\r\n"
	if actual := expectCommand(t, 0, "usage --csv --search nord"+serverFlags).stdout; actual != expected {
		t.Errorf("CSV = %q, expected %q", actual, expected)
	}
}
