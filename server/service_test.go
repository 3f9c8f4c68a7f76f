package server_test

import (
	"errors"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/server/servertest"
)

var unconditional server.WriteOptions

func errorOf[T any](_ T, err error) error { return err }

func errorOfPair[A, B any](_ A, _ B, err error) error { return err }

func newRule(id string, limit int64) rule.Rule {
	return rule.Rule{ID: id, Scope: rule.ScopeTenant, Limit: limit, Window: "1h"}
}

// The console calls these methods directly, without the API's role check.
func TestService_EnforcesRoles(t *testing.T) {
	s := servertest.Start(t)
	ctx := t.Context()
	for insufficientRole, callMethods := range map[model.Role]func(p auth.Principal) []error{
		model.RoleWorker: func(p auth.Principal) []error {
			return []error{
				errorOf(s.GetRules(ctx, p)),
				errorOf(s.ListRevisions(ctx, p, model.HistoryQuery{})),
				errorOf(s.GetRevision(ctx, p, 1)),
				errorOf(s.GetTrial(ctx, p, "a")),
				errorOf(s.Fleet(p)),
				errorOf(s.GetAlertSettings(ctx, p)),
				errorOf(s.WriteRules(ctx, p, server.Batch{}, server.WriteOptions{DryRun: true})),
			}
		},
		model.RoleViewer: func(p auth.Principal) []error {
			return []error{
				errorOf(s.PutRule(ctx, p, rule.Rule{}, unconditional)),
				errorOf(s.DeleteRule(ctx, p, "a", unconditional)),
				errorOf(s.WriteRules(ctx, p, server.Batch{}, unconditional)),
				errorOfPair(s.PutOverride(ctx, p, "a", rule.Override{}, unconditional)),
				errorOfPair(s.UpdateOverride(ctx, p, "a", "b", model.OverrideChange{}, unconditional)),
				errorOf(s.DeleteOverride(ctx, p, "a", "b", unconditional)),
				errorOfPair(s.StartTrial(ctx, p, rule.Rule{}, server.TrialOptions{})),
				errorOfPair(s.EnforceTrial(ctx, p, "a", unconditional)),
				errorOf(s.DiscardDraft(ctx, p, "a", unconditional)),
				errorOf(s.Rollback(ctx, p, 0, "", unconditional)),
				errorOf(s.RestoreRule(ctx, p, "a", unconditional)),
				errorOf(s.ResetCounter(ctx, p, "a", limiter.Request{})),
			}
		},
		model.RoleEditor: func(p auth.Principal) []error {
			return []error{
				errorOf(s.Auth.ListUsers(ctx, p)),
				errorOf(s.Auth.CreateUser(ctx, p, model.NewUser{})),
				errorOf(s.Auth.UpdateUser(ctx, p, "a", model.UserChange{})),
				s.Auth.DeleteUser(ctx, p, "a"),
				errorOf(s.Auth.ListTokens(ctx, p)),
				errorOf(s.Auth.CreateToken(ctx, p, model.NewToken{})),
				s.Auth.RevokeToken(ctx, p, "a"),
				errorOf(s.Auth.CreateSignInLink(ctx, p)),
				errorOf(s.ListAuditEntries(ctx, p, model.AuditQuery{})),
				s.SetAlertSettings(ctx, p, model.AlertSettings{}),
				s.TestWebhook(ctx, p),
				errorOf(s.GetWorkerHandler(p)),
			}
		},
	} {
		for role, expected := range map[model.Role]error{insufficientRole: auth.ErrForbidden, "": auth.ErrUnauthenticated} {
			for i, err := range callMethods(auth.Principal{Name: "someone", Role: role}) {
				if !errors.Is(err, expected) {
					t.Errorf("call %d of the list for %s, with role %q: error = %v, expected %v", i, insufficientRole, role, err, expected)
				}
			}
		}
	}
}

func TestWriteRules_FailedPreconditionWritesNothing(t *testing.T) {
	s := servertest.Start(t)
	testenv.RequireNoError(t, errorOf(s.WriteRules(t.Context(), auth.Operator, server.Batch{Put: []rule.Rule{newRule("a", 1), newRule("b", 1)}}, unconditional)))
	batch := server.Batch{Put: []rule.Rule{newRule("a", 2)}, Delete: []string{"b"}, If: map[string]server.Precondition{"b": server.IfUnchanged(0)}}
	if _, err := s.WriteRules(t.Context(), auth.Operator, batch, unconditional); !errors.Is(err, model.ErrStale) {
		t.Errorf("error = %v, expected %v", err, model.ErrStale)
	}
	batch.If["b"] = server.IfUnchanged(1)
	result, err := s.WriteRules(t.Context(), auth.Operator, batch, unconditional)
	testenv.RequireNoError(t, err)
	if rules := result.Rules.Rules; result.Revision != 2 || len(rules) != 1 || rules[0].Limit != 2 {
		t.Errorf("revision %d has %+v, expected revision 2 with only a, at limit 2", result.Revision, rules)
	}
}
