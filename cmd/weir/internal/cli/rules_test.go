package cli_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/server/servertest"
)

func TestRules_ApplyRollBackAndDelete(t *testing.T) {
	_, serverFlags := startServer(t)
	both := writeFile(t, twoRules)
	one := writeFile(t, ruleARaised)
	expectCommand(t, 1, "rules diff "+both+serverFlags, "+ a", "2 to create")
	expectCommand(t, 0, "rules apply --dry-run "+both+serverFlags, "Nothing was saved")
	expectCommand(t, 0, "rules apply "+both+serverFlags, "Saved revision 1: 2 created")
	expectCommand(t, 0, "rules diff "+both+serverFlags, "No changes")
	expectCommand(t, 0, "rules list"+serverFlags, "a tenant 2/1d token_bucket reject 0 endpoint=/a/**", "2 rules at revision 1")
	expectCommand(t, 0, "rules list --search endpoint=/a"+serverFlags, "a tenant", "1 rule at revision 1")

	expectCommand(t, 1, "rules apply --if-revision 0 "+one+serverFlags, "changed")
	expectCommand(t, 0, "rules apply --if-revision 1 "+one+serverFlags, "~ a limit: 2 -> 3", "0 deleted")
	expectCommand(t, 1, "rules diff --prune "+one+serverFlags, "- b")
	expectCommand(t, 0, "rules apply --prune "+one+serverFlags, "Saved revision 3: 0 created, 0 updated, 1 deleted")
	expectCommand(t, 1, "rules get b"+serverFlags, `"b"`)

	expectCommand(t, 1, "rules rollback 1 --rule="+serverFlags, "--rule is empty")
	expectCommand(t, 0, "rules rollback 1 --rule b"+serverFlags, "+ b", "0 updated")
	expectCommand(t, 0, "rules rollback 1"+serverFlags, "limit: 3 -> 2")
	expectCommand(t, 0, "rules delete a"+serverFlags, "Saved revision 6")
	expectCommand(t, 1, "rules delete a"+serverFlags, "not found")
	expectCommand(t, 0, "rules history a --diff"+serverFlags, "- a", "limit: 2 -> 3", "+ a")
	page := expectCommand(t, 0, "rules history --limit 1 --before 3"+serverFlags).stdout
	if strings.Count(page, "\n") != 2 || !strings.Contains(page, "\n2 ") {
		t.Errorf("history = %q, expected a header and revision 2", page)
	}
	expectCommand(t, 0, "rules restore a"+serverFlags, "+ a", "Saved revision 7: 1 created, 0 updated")
}

func TestRulesApply_ExportedFileChangesNothing(t *testing.T) {
	_, serverFlags := startServer(t)
	emptyExport := expectCommand(t, 0, "rules export --json"+serverFlags).stdout
	expectCommand(t, 0, "rules apply "+writeFile(t, emptyExport)+serverFlags, "No changes at revision 0")
	applied := expectCommand(t, 0, "rules apply "+writeFile(t, twoRules)+serverFlags, "fp:")
	for _, command := range []string{"export", "export --json", "export --no-overrides", "list --json", "get b"} {
		exported := expectCommand(t, 0, "rules "+command+serverFlags).stdout
		expectCommand(t, 0, "rules apply "+writeFile(t, exported)+serverFlags, "No changes at revision 1")
		if strings.Contains(exported+applied.stdout, "hunter2") {
			t.Errorf("%s printed %s, expected no API key", command, exported)
		}
		if expected := !strings.HasSuffix(command, "no-overrides"); strings.Contains(exported, "fp:") != expected {
			t.Errorf("%s printed %s, expected the override's presence to be %t", command, exported, expected)
		}
	}
}

func TestRulesApply_InvalidFileSavesNothing(t *testing.T) {
	_, serverFlags := startServer(t)
	invalid := writeFile(t, "rules:\n  - id: c\n    scope: tennant\n    limit: 1\n    window: 1s\n")
	const message = `:3: rules[0].scope: "tennant" is unknown: did you mean "tenant"?`
	expectCommand(t, 1, "rules apply "+writeFile(t, twoRules)+" "+invalid+serverFlags, invalid+message)
	expectCommand(t, 2, "rules diff "+invalid+serverFlags, invalid+message)
	expectCommand(t, 1, "rules apply --prune "+writeFile(t, "")+serverFlags, "is empty")
	expectCommand(t, 0, "rules list"+serverFlags, "0 rules at revision 0")
}

func TestRulesApply_WaitTimeoutNamesLaggingWorkers(t *testing.T) {
	server, _ := startServer(t)
	mux := http.NewServeMux()
	mux.Handle("/", server.Handler)
	mux.HandleFunc("/revisions/1/rollout", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"revision":1,"live":1,"workers":2,"behind":[{"id":"w7","revision":0}]}`)
	})
	proxy := httptest.NewServer(mux)
	defer proxy.Close()
	expectCommand(t, 1, "rules apply --wait --wait-timeout 1ms "+writeFile(t, twoRules)+" --token "+servertest.AdminToken+" --server "+proxy.URL,
		"revision 1 is saved", "only 1 of 2 workers; behind: w7")
}

func TestRulesValidate_WithoutServer(t *testing.T) {
	misspelled := writeFile(t, strings.Replace(twoRules, "endpoint", "path", 1))
	expectCommand(t, 0, "rules validate "+misspelled, "Valid: 2 rules.", `:2: rules[0].match: warning: "path"`)
	expectCommand(t, 1, "rules validate nowhere.yaml", "nowhere.yaml: no such file")
	var result struct {
		Valid  bool
		Errors []struct{ Line int }
	}
	output := expectCommand(t, 1, "rules validate --json "+writeFile(t, twoRules+"  - {id: c, scope: ip, window: 1s}")).stdout
	if err := json.Unmarshal([]byte(output), &result); err != nil || result.Valid || len(result.Errors) != 1 || result.Errors[0].Line != 4 {
		t.Errorf("output = %s (%v), expected one error at line 4", output, err)
	}
}

func TestRulesList_ShowsNamespaceColumnOnlyWhenUsed(t *testing.T) {
	_, serverFlags := startServer(t)
	expectCommand(t, 0, "rules apply "+writeFile(t, twoRules)+serverFlags)
	expectCommand(t, 0, "rules list"+serverFlags, "ID SCOPE", "a tenant")

	namespaced := writeFile(t, "rules: [{id: search-ip, namespace: search, scope: ip, limit: 1, window: 1m}]")
	expectCommand(t, 0, "rules apply "+namespaced+serverFlags)
	expectCommand(t, 0, "rules list"+serverFlags, "ID NAMESPACE SCOPE", "a - tenant", "search-ip search ip")
}
