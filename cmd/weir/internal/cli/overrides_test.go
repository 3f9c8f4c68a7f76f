package cli_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/server/model"
)

const planWithGrants = `rules:
  - id: plan
    scope: tenant
    limit: 100
    window: 1h
    overrides:
      - {match: {tier: pro}, limit: 1000}
      - {match: {tenant: globex}, limit: 500}
`

func setOverride(t *testing.T, arguments string) model.NamedOverride {
	t.Helper()
	var override model.NamedOverride
	if err := json.Unmarshal([]byte(expectCommand(t, 0, "overrides set --json --wait "+arguments).stdout), &override); err != nil {
		t.Fatal(err)
	}
	return override
}

func TestOverrides_BlockHoldsAgainstGrantsAndApply(t *testing.T) {
	server, serverFlags := startServer(t)
	workerFlag := startWorker(t, server)
	expectBlocked := func() {
		t.Helper()
		expectCommand(t, 1, "check --key sk_leaked --tenant acme --tier pro"+workerFlag, "Refused by plan")
		expectCommand(t, 1, "check --tenant globex --tier pro"+workerFlag, "Refused by plan")
	}
	file := writeFile(t, planWithGrants)
	expectCommand(t, 0, "rules apply --wait "+file+serverFlags)
	keyBlock := setOverride(t, "plan key=sk_leaked --limit 0"+serverFlags)
	setOverride(t, "plan tenant=globex --limit 0"+serverFlags)
	expectBlocked()

	setOverride(t, "plan tenant=acme --limit 7000"+serverFlags)
	expectBlocked()
	expectCommand(t, 0, "check --key sk_other --tenant acme --tier pro"+workerFlag, "of 7000 left")

	const warning = "warning: plan: the override for tenant=globex was not written"
	expectCommand(t, 0, "rules diff --prune "+file+serverFlags, "No changes at revision 4", warning)
	expectCommand(t, 0, "rules apply --prune --wait "+file+serverFlags, "No changes at revision 4", warning)
	exported := expectCommand(t, 0, "rules export"+serverFlags).stdout
	expectCommand(t, 0, "rules apply --wait "+writeFile(t, exported)+serverFlags, "No changes at revision 4")
	expectBlocked()

	edited := writeFile(t, strings.Replace(planWithGrants, "limit: 1000", "limit: 2000", 1))
	expectCommand(t, 0, "rules apply --wait "+edited+serverFlags, "overrides[tier=pro]: limit 1000 -> limit 2000", "Saved revision 5")
	expectBlocked()
	expectCommand(t, 0, "overrides list plan"+serverFlags, "0 - never true tenant=globex", "2000 - never false tier=pro", "4 of 4 overrides at revision 5")

	expectCommand(t, 0, "overrides delete --wait plan "+keyBlock.ID+serverFlags, "Saved revision 6")
	expectCommand(t, 0, "check --key sk_leaked --tenant acme"+workerFlag, "of 7000 left")
	expectCommand(t, 0, "rules apply --wait "+writeFile(t, "rules: [{id: plan, scope: tenant, limit: 100, window: 1h, overrides: []}]")+serverFlags)
	expectCommand(t, 0, "check --tenant globex"+workerFlag, "of 100 left")
	expectCommand(t, 0, "overrides list plan"+serverFlags, "0 of 0 overrides")
}

func TestOverridesEdit_KeepsOmittedFields(t *testing.T) {
	_, serverFlags := startServer(t)
	expectCommand(t, 0, "rules apply "+writeFile(t, planWithGrants)+serverFlags)
	id := setOverride(t, "plan tenant=acme --limit 5 --expires 2040-01-01T00:00:00Z --reason launch"+serverFlags).ID
	expectCommand(t, 0, "overrides edit plan "+id+" --limit 6"+serverFlags, "6 - 2040-01-01T00:00:00Z true tenant=acme launch")
	expectCommand(t, 1, "overrides edit plan "+id+" --limit 7 --if-revision 2"+serverFlags, "changed in revision 3")
	expectCommand(t, 0, "overrides edit plan "+id+" --expires never"+serverFlags, "6 - never true tenant=acme launch")
	expectCommand(t, 1, "overrides edit plan "+id+" --expires soon"+serverFlags, `--expires: "soon"`)
	expectCommand(t, 1, "overrides set plan tenant= --limit 0"+serverFlags, "NAME=VALUE")
}

func TestOverridesList_ShowsBurst(t *testing.T) {
	_, serverFlags := startServer(t)
	expectCommand(t, 0, "rules apply "+writeFile(t, planWithGrants)+serverFlags)
	setOverride(t, "plan tenant=acme --limit 5 --burst 40"+serverFlags)
	expectCommand(t, 0, "overrides list plan"+serverFlags, "LIMIT BURST EXPIRES", "5 40 never true tenant=acme")
}

func TestOverridesSet_WarnsOfLiftedBlock(t *testing.T) {
	_, serverFlags := startServer(t)
	expectCommand(t, 0, "rules apply "+writeFile(t, planWithGrants)+serverFlags)
	setOverride(t, "plan tenant=acme --limit 0 --reason fraud"+serverFlags)
	expectCommand(t, 0, "overrides set plan tenant=acme --limit 5"+serverFlags, `warning: this lifted the block of tenant=acme, whose reason was "fraud"`)
}

func TestRulesDiff_PrintsNotesOnOverridesAsText(t *testing.T) {
	_, serverFlags := startServer(t)
	expectCommand(t, 0, "rules apply "+writeFile(t, planWithGrants)+serverFlags)
	var file strings.Builder
	file.WriteString(planWithGrants)
	for i := range 103 {
		fmt.Fprintf(&file, "      - {match: {tenant: t%d}, limit: 1}\n", i)
	}
	expectCommand(t, 0, "rules apply --dry-run "+writeFile(t, file.String())+serverFlags, "(unset) -> limit 1 overrides: 3 more changed")
}
