package cli_test

import (
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
)

func TestRulesTry_DraftIsReportedAndEnforced(t *testing.T) {
	server, serverFlags := startServer(t)
	workerFlag := startWorker(t, server)
	const check = "check --tenant acme --endpoint /a/1"
	expectCommand(t, 0, "rules apply "+writeFile(t, ruleARaised)+serverFlags)
	expectCommand(t, 1, "rules trial a"+serverFlags, "not found")
	both := writeFile(t, twoRules)
	expectCommand(t, 1, "rules try "+both+serverFlags, "2 rules: select one with --rule")
	expectCommand(t, 0, "rules try --wait --rule a "+both+serverFlags, "+ a.draft")
	for range 3 {
		expectCommand(t, 0, check+workerFlag, "of 3 left under a")
	}
	testenv.WaitUntil(t, "the trial has counted the checks", func() bool {
		return strings.Contains(runCommand(t.Context(), "rules trial a"+serverFlags).stdout, "of 3 checks")
	})
	expectCommand(t, 0, "rules trial a"+serverFlags, "a.draft would have refused 1 of 3 checks (33.3%)", "at revision 2", "~ a limit: 3 -> 2")
	expectCommand(t, 1, "rules enforce a --if-revision 1"+serverFlags, "changed in revision 2")
	expectCommand(t, 0, "rules enforce a --if-revision 2"+serverFlags, "limit: 3 -> 2", "- a.draft")

	expectCommand(t, 0, "rules try "+writeFile(t, ruleARaised)+serverFlags, "+ a.draft")
	other := writeFile(t, strings.Replace(ruleARaised, "limit: 3", "limit: 4", 1))
	expectCommand(t, 1, "rules try "+other+serverFlags, "a different draft is already running")
	expectCommand(t, 0, "rules try --replace "+other+serverFlags, "~ a.draft limit: 3 -> 4")
	expectCommand(t, 0, "rules discard a"+serverFlags, "- a.draft", "0 updated, 1 deleted")
	expectCommand(t, 0, "audit --rule a.draft --action rules"+serverFlags, "revision 3 a,a.draft enforced a.draft", "discarded a.draft")
}
