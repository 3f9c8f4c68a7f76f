package cli_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/server/servertest"
)

func TestClient_ErrorsNameTheFlag(t *testing.T) {
	server, _ := startServer(t)
	t.Setenv("WEIR_TOKEN", "")
	rules := writeFile(t, twoRules)
	viewerFlags := " --server " + server.URL + " --token " + server.IssueToken(t, "reader", model.RoleViewer).Secret
	expectCommand(t, 1, "rules diff "+rules+viewerFlags, "2 to create")
	expectCommand(t, 1, "rules apply "+rules+viewerFlags, "editor")
	expectCommand(t, 1, "rules list --server "+server.URL, "requires a token: give --token")
	expectCommand(t, 1, "tail --token wrong --server "+server.URL, "does not accept the token")

	redirector := httptest.NewServer(http.RedirectHandler(server.URL+"/rules", http.StatusFound))
	expectCommand(t, 1, "rules apply "+rules+" --token "+servertest.AdminToken+" --server "+redirector.URL, "redirects to")
	redirector.Close()
	expectCommand(t, 2, "rules diff "+rules+" --server "+redirector.URL, "is it running?")
	expectCommand(t, 2, "check --worker "+redirector.URL, "Name another with --worker")
}

func TestClient_ParameterErrorNamesFlag(t *testing.T) {
	_, serverFlags := startServer(t)
	expectCommand(t, 0, "rules apply "+writeFile(t, ruleARaised)+serverFlags)
	for commandLine, expected := range map[string]string{
		"audit --since yesterday":                        "--since: give a date",
		"usage --csv --since yesterday":                  "--since: give a date",
		"refusals --until tomorrow":                      "--until: give a date",
		"usage --since 2031-02-01 --until 2031-01-01":    "--until: must be later than --since",
		"refusals --since 2031-02-01 --until 2031-01-01": "--until: must be later than --since",
		"refusals --ip nowhere":                          "--ip: ",
		"audit --limit 0":                                "--limit: ",
		"quotas --min-used-percent=-1":                   "--min-used-percent: ",
		"rules suggest --last soon":                      "--last: ",
	} {
		expectCommand(t, 1, commandLine+serverFlags, expected)
	}
}
