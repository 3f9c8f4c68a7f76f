package cli_test

import (
	"os"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
)

// readManualExample returns the rule file that docs/rule-tests.md shows.
func readManualExample(t *testing.T) string {
	page, err := os.ReadFile("../../../../docs/rule-tests.md")
	testenv.RequireNoError(t, err)
	_, example, _ := strings.Cut(string(page), "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	return example
}

func TestRulesTest_ReportsFileLineExpectedAndActual(t *testing.T) {
	example := readManualExample(t)
	expectCommand(t, 0, "rules test "+writeFile(t, example), "2 tests passed, 0 failed.")
	path := writeFile(t, strings.Replace(example, "limit: 10,", "limit: 12,", 1))
	expectCommand(t, 1, "rules test "+path, path+":8: free plan stops at 10 a minute: allowed: expected 10, actual 12",
		path+":10: free plan stops at 10 a minute: remaining: expected 9, actual 11", "1 test passed, 1 failed.")
	expectCommand(t, 1, "rules test --json "+path, `"line": 8`, `"expected": "10", "actual": "12"`, `"failed": 1`)
}

func TestRulesTest_InvalidInputExitsWith2(t *testing.T) {
	expectCommand(t, 2, "rules test "+writeFile(t, twoRules), "no `tests`")
	path := writeFile(t, twoRules+"tests:\n  - steps:\n    - {request: {tennant: a}, expect: {allowed: 1}}")
	expectCommand(t, 2, "rules test "+path, path+":6: tests[0]: request.tennant: unknown field")
}

func TestRulesApply_AcceptsTests(t *testing.T) {
	_, serverFlags := startServer(t)
	testsOnly := writeFile(t, "tests: [{steps: [{request: {}, expect: {rule: ''}}]}]")
	expectCommand(t, 0, "rules apply "+writeFile(t, readManualExample(t))+" "+testsOnly+serverFlags)
	expectCommand(t, 1, "rules apply --prune "+testsOnly+serverFlags, "rules: missing")
	expectCommand(t, 0, "rules list"+serverFlags, "2 rules")
}
