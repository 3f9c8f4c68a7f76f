package cli_test

import (
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
)

func TestRefusalsAndSuggest_DescribeOneTenant(t *testing.T) {
	server, serverFlags := startServer(t)
	workerFlag := startWorker(t, server)
	rules := "rules: [{id: plan, scope: tenant, limit: 8, window: month, algorithm: fixed_window}, {id: slots, scope: user, limit: 1, window: 1m, algorithm: concurrency}]"
	expectCommand(t, 0, "rules apply --wait "+writeFile(t, rules)+serverFlags)
	for _, exitCode := range []int{0, 1} {
		expectCommand(t, exitCode, "check --tenant acme --endpoint /a --cost 5"+workerFlag)
	}
	testenv.WaitUntil(t, "the refusal and the demand are stored", func() bool {
		return strings.Contains(runCommand(t.Context(), "refusals"+serverFlags).stdout, "acme") &&
			strings.Contains(runCommand(t.Context(), "rules suggest"+serverFlags).stdout, "12/month")
	})
	t.Setenv("WEIR_KEY", "sk_live_1") // the key of check and explain is not a filter
	expectCommand(t, 0, "refusals --tenant acme"+serverFlags, "1 plan limit 8 acme - - - /a")
	expectCommand(t, 0, "rules suggest plan --margin 50"+serverFlags, "plan 8/month 1 10 10 10 10 15/month 1 subject over the limit")
	expectCommand(t, 1, "refusals --key sk_live_1"+serverFlags)
}
