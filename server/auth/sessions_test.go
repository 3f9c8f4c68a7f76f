package auth_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/server/servertest"
	"github.com/weir-limiter/weir/store"
	"github.com/weir-limiter/weir/store/storetest"
)

func TestSession_FollowsUserChangesOnEveryServer(t *testing.T) {
	storetest.ForEachEngine(t, func(t *testing.T, open func() *store.Store) {
		first := servertest.StartOn(t, open(), nil).Auth
		second := servertest.StartOn(t, open(), nil).Auth
		ctx := t.Context()
		createAdmin(t, first, "Ann@example.com")
		duplicate := model.NewUser{Name: "ann@example.com", Role: model.RoleViewer, Password: password}
		expectError(t, errorOf(first.CreateUser(ctx, auth.Operator, duplicate)), model.ErrExists)

		laptop, ann := signIn(t, second, " ANN@example.com", password)
		waitUntilClosed := openConnection(t, ann)
		testenv.RequireNoError(t, errorOf(first.UpdateUser(ctx, auth.Operator, ann.Name, model.UserChange{Role: model.RoleViewer})))
		waitUntilClosed()
		ann, err := second.AuthenticateSession(ctx, laptop.Secret, "")
		if err != nil || ann.Role != model.RoleViewer {
			t.Fatalf("role = %q (%v), expected viewer", ann.Role, err)
		}

		phone, _ := signIn(t, first, ann.Name, password)
		err = second.ChangePassword(ctx, ann, "not the password", "a brand new one")
		if _, ok := errors.AsType[rule.FieldErrors](err); !ok {
			t.Errorf("error = %v, expected a field error for the current password", err)
		}
		testenv.RequireNoError(t, second.ChangePassword(ctx, ann, password, "a brand new one"))
		expectError(t, errorOf(first.AuthenticateSession(ctx, phone.Secret, "")), auth.ErrUnauthenticated)
		expectError(t, errorOf(first.SignIn(ctx, auth.SignInAttempt{Name: ann.Name, Secret: password})), auth.ErrUnauthenticated)
		expectError(t, errorOf(first.AuthenticateSession(ctx, laptop.Secret, "")), nil)

		waitUntilClosed = openConnection(t, ann)
		testenv.RequireNoError(t, first.DeleteUser(ctx, auth.Operator, ann.Name))
		expectError(t, errorOf(second.AuthenticateSession(ctx, laptop.Secret, "")), auth.ErrUnauthenticated)
		waitUntilClosed()
	})
}

func TestSignIn_WithToken(t *testing.T) {
	s := servertest.Start(t)
	ctx := t.Context()
	token := s.IssueToken(t, "dashboard", model.RoleViewer)
	session, principal := signIn(t, s.Auth, "", token.Secret+"\n")
	if principal.Name != "token:dashboard" || principal.Role != model.RoleViewer || principal.IsUser() {
		t.Errorf("principal = %+v, expected the viewer token:dashboard", principal)
	}
	expectError(t, errorOf(s.Auth.SignIn(ctx, auth.SignInAttempt{Secret: session.Secret})), auth.ErrUnauthenticated)
	expectError(t, errorOf(s.Auth.AuthenticateSession(ctx, token.Secret, "")), auth.ErrUnauthenticated)
	expectError(t, errorOf(s.Auth.SignIn(ctx, auth.SignInAttempt{Secret: servertest.WorkerToken})), auth.ErrForbidden)
	testenv.RequireNoError(t, s.Auth.RevokeToken(ctx, auth.Operator, token.ID))
	expectError(t, errorOf(s.Auth.AuthenticateSession(ctx, session.Secret, "")), auth.ErrUnauthenticated)
}

func TestSignIn_LinkIsSingleUse(t *testing.T) {
	service := servertest.Start(t).Auth
	ctx := t.Context()
	link, err := service.CreateSignInLink(ctx, auth.Operator)
	testenv.RequireNoError(t, err)
	_, code, _ := strings.Cut(link, "#token=")
	expectError(t, errorOf(service.AuthenticateToken(ctx, code, "")), auth.ErrUnauthenticated)
	session, principal := signIn(t, service, "", code)
	expectError(t, errorOf(service.SignIn(ctx, auth.SignInAttempt{Secret: code})), auth.ErrUnauthenticated)
	testenv.RequireNoError(t, service.SignOut(ctx, principal))
	expectError(t, errorOf(service.AuthenticateSession(ctx, session.Secret, "")), auth.ErrUnauthenticated)
}

func TestSession_ExpiresWithItsToken(t *testing.T) {
	service := servertest.Start(t).Auth
	expires := time.Now().Add(time.Hour)
	token, err := service.CreateToken(t.Context(), auth.Operator, model.NewToken{Name: "temporary", Role: model.RoleViewer, Expires: expires})
	testenv.RequireNoError(t, err)
	_, principal := signIn(t, service, "", token.Secret)
	waitUntilClosed := openConnection(t, principal)
	service.EvictExpired(expires)
	waitUntilClosed()
}
