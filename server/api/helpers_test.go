package api_test

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/server/servertest"
	"github.com/weir-limiter/weir/store"
)

// ruleFields is the start of a rule's JSON fields, up to the value of its limit.
const ruleFields = `"scope":"tenant","window":"1d","limit":`

func formatRule(limit int) string { return fmt.Sprint("{", ruleFields, limit, "}") }

func formatRuleList(ids ...string) string {
	rules := make([]string, len(ids))
	for i, id := range ids {
		rules[i] = fmt.Sprintf(`{"id":%q,%s1}`, id, ruleFields)
	}
	return `{"rules":[` + strings.Join(rules, ",") + `]}`
}

func startWithAdminClient(t *testing.T) servertest.Client {
	return servertest.Start(t).NewClient(t, servertest.AdminToken)
}

// waitForLatestRevision waits until worker enforces the revision that client's server has.
func waitForLatestRevision(client servertest.Client, worker *limiter.Limiter) {
	client.T.Helper()
	revision := servertest.Decode[model.RuleSet](client.Expect(200, "GET /rules", "")).Revision
	testenv.WaitUntil(client.T, fmt.Sprint("the worker enforces revision ", revision), func() bool { return worker.Revision() == revision })
}

func sendCheck(t *testing.T, worker *limiter.Limiter, request limiter.Request) limiter.Decision {
	t.Helper()
	decision, err := worker.Check(t.Context(), request)
	testenv.RequireNoError(t, err)
	return decision
}

// insertSeries runs statement with a table n, whose column i counts from 1 to rowCount.
func insertSeries(t *testing.T, database *store.Store, rowCount int, statement string) {
	t.Helper()
	testenv.RequireNoError(t, database.WriteTx(t.Context(), func(tx *sql.Tx) error {
		const series = `WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d) %s`
		_, err := tx.ExecContext(t.Context(), fmt.Sprintf(series, rowCount, statement))
		return err
	}))
}
