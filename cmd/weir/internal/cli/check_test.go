package cli_test

import "testing"

func TestCheckAndExplain_PrintDecision(t *testing.T) {
	server, serverFlags := startServer(t)
	workerFlag := startWorker(t, server)
	expectCommand(t, 0, "rules apply --wait "+writeFile(t, twoRules)+serverFlags, "Revision 1 is live on 1 of 1 worker.")
	const request = " --tenant acme --endpoint /a/1"
	expectCommand(t, 0, "check"+workerFlag, "no rule applies")
	expectCommand(t, 0, "check --cost 0"+request+workerFlag, "2 of 2 left")
	expectCommand(t, 0, "check"+request+workerFlag, "Allowed: 1 of 2 left under a.")
	expectCommand(t, 0, "explain"+request+serverFlags, "a allowed 1/2", "b skipped")
	expectCommand(t, 0, "check --json"+request+workerFlag, `"remaining": 0`)
	expectCommand(t, 1, "check"+request+workerFlag, "Refused by a (limit): retry in 1")
	expectCommand(t, 0, "explain"+request+serverFlags, "Refused by a (limit): retry in 1")
	expectCommand(t, 1, "check --cost 3"+request+workerFlag, "a retry cannot succeed")
	expectCommand(t, 2, "check --ip nowhere"+workerFlag, "ip: ")
}
