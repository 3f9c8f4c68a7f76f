package server_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/server/servertest"
)

func newTenantOverride(tenant string, limit int64) rule.Override {
	return rule.Override{Match: rule.Match{rule.AttrTenant: {tenant}}, Limit: limit}
}

func TestOverrideWrites_StaleCallerCannotLiftBlock(t *testing.T) {
	s := servertest.Start(t)
	ctx := t.Context()
	created, err := s.PutRule(ctx, auth.Operator, newRule("a", 1), unconditional)
	testenv.RequireNoError(t, err)
	stale := server.WriteOptions{OverrideSeenAt: created.Revision}
	block, blocked, err := s.PutOverride(ctx, auth.Operator, "a", newTenantOverride("acme", 0), stale)
	testenv.RequireNoError(t, err)

	for method, err := range map[string]error{
		"PutOverride":    errorOfPair(s.PutOverride(ctx, auth.Operator, "a", newTenantOverride("acme", 5), stale)),
		"UpdateOverride": errorOfPair(s.UpdateOverride(ctx, auth.Operator, "a", block.ID, model.OverrideChange{Limit: new(int64(5))}, stale)),
		"DeleteOverride": errorOf(s.DeleteOverride(ctx, auth.Operator, "a", block.ID, stale)),
	} {
		if !errors.Is(err, model.ErrStale) || !strings.Contains(err.Error(), "tenant=acme was blocked in revision 2") {
			t.Errorf("%s: error = %v, expected a stale write that names the block", method, err)
		}
	}
	// Another subject's override is no conflict, and a caller who has seen the block may replace it.
	testenv.RequireNoError(t, errorOfPair(s.PutOverride(ctx, auth.Operator, "a", newTenantOverride("globex", 5), stale)))
	current := server.WriteOptions{OverrideSeenAt: blocked.Revision}
	testenv.RequireNoError(t, errorOfPair(s.PutOverride(ctx, auth.Operator, "a", newTenantOverride("acme", 5), current)))
}

func TestPutOverride_SummaryDistinguishesBlockFromGrant(t *testing.T) {
	s := servertest.Start(t)
	testenv.RequireNoError(t, errorOf(s.PutRule(t.Context(), auth.Operator, newRule("a", 1), unconditional)))
	for i, expected := range []string{
		"blocked tenant=acme under a",
		"set an override of a for tenant=acme, with limit 1, which lifted a block",
		"set an override of a for tenant=acme, with limit 2",
	} {
		limit := int64(i)
		_, result, err := s.PutOverride(t.Context(), auth.Operator, "a", newTenantOverride("acme", limit), unconditional)
		testenv.RequireNoError(t, err)
		revision, err := s.GetRevision(t.Context(), auth.Operator, result.Revision)
		testenv.RequireNoError(t, err)
		if revision.Summary != expected {
			t.Errorf("limit %d: Summary = %q, expected %q", limit, revision.Summary, expected)
		}
	}
}
