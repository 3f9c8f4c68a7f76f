package cli_test

import (
	"strings"
	"testing"
)

func TestBans_ListAndLift(t *testing.T) {
	server, serverFlags := startServer(t)
	workerFlag := startWorker(t, server)
	const rules = `rules: [{id: a, scope: user, unit: tokens, limit: 10, window: 300d, ban: {durations: 1h}}]`
	expectCommand(t, 0, "rules apply --wait "+writeFile(t, rules)+serverFlags)
	for _, user := range []string{"sam", "pat"} {
		expectCommand(t, 0, "check --unit tokens=8 --user "+user+workerFlag, "2 of 10 tokens left")
		expectCommand(t, 1, "check --unit tokens=8 --user "+user+workerFlag, "(limit)")
	}
	expectCommand(t, 1, "check --user pat"+workerFlag, "(banned)")

	firstPage := strings.Fields(expectCommand(t, 0, "bans list --limit 1"+serverFlags, "a user=pat 1", "--before").stdout)
	const columnCount = 6
	id, cursor := firstPage[columnCount], firstPage[len(firstPage)-1]
	expectCommand(t, 0, "bans list --limit 1 --before "+cursor+serverFlags, "a user=sam 1")

	expectCommand(t, 0, "bans lift "+id+serverFlags, "Lifted the ban of user=pat under a.")
	expectCommand(t, 0, "check --unit tokens=10 --user pat"+workerFlag)
	expectCommand(t, 1, "bans lift "+id+serverFlags, "no active ban")
}
