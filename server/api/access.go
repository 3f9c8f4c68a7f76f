package api

import (
	"context"
	"net/http"
	"reflect"

	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/model"
)

// UserPath is the path parameter of a user.
type UserPath struct {
	Name string `path:"name"`
}

type updateUserInput struct {
	UserPath
	IfMatch string `header:"If-Match" doc:"The user's version. The write gets 412 if the user has changed since."`
	JSONBody
}

type tokenPath struct {
	ID string `path:"id"`
}

type auditInput struct {
	Paging
	Actor  string `query:"actor" doc:"Part of the actor's name, in any case."`
	Action string `query:"action" doc:"An action such as token.create, or the part before its dot."`
	Rule   string `query:"rule" doc:"Only the revisions and counter resets of this rule."`
	Search string `query:"q" doc:"Part of the target, detail or address, in any case."`
	From   string `query:"from" doc:"A date such as 2031-01-31, in UTC, or an RFC 3339 time."`
	To     string `query:"to" doc:"As from. Exclusive."`
}

func (h *handler) registerAccessRoutes() {
	register(h, route{pattern: "GET /me", id: "who-am-i", summary: "Get the name, role and namespaces of this token", role: model.RoleViewer}, getPrincipal)
	register(h, route{pattern: "GET /audit", id: "list-audit", summary: "List the audit log", role: model.RoleAdmin}, h.listAuditEntries)

	register(h, route{pattern: "GET /users", id: "list-users", summary: "List the users", role: model.RoleAdmin}, h.listUsers)
	register(h, route{pattern: "POST /users", id: "create-user", summary: "Create a user", role: model.RoleAdmin,
		bodyType: reflect.TypeFor[model.NewUser](), status: http.StatusCreated}, withDecodedBody(h.service.Auth.CreateUser))
	register(h, route{pattern: "PATCH /users/{name}", id: "update-user", summary: "Set a user's role, namespaces or password", role: model.RoleAdmin,
		bodyType: reflect.TypeFor[model.UserChange]()}, h.updateUser)
	register(h, route{pattern: "DELETE /users/{name}", id: "delete-user", summary: "Delete a user", role: model.RoleAdmin}, h.deleteUser)

	register(h, route{pattern: "GET /tokens", id: "list-tokens", summary: "List the tokens", role: model.RoleAdmin}, h.listTokens)
	register(h, route{pattern: "POST /tokens", id: "create-token", summary: "Create a token, whose secret is returned only once", role: model.RoleAdmin,
		bodyType: reflect.TypeFor[model.NewToken](), status: http.StatusCreated}, withDecodedBody(h.service.Auth.CreateToken))
	register(h, route{pattern: "DELETE /tokens/{id}", id: "revoke-token", summary: "Revoke a token, and close its websockets", role: model.RoleAdmin}, h.revokeToken)
}

func getPrincipal(_ context.Context, principal auth.Principal, _ *empty) (*response[auth.Principal], error) {
	return respond(principal, nil)
}

func (h *handler) listAuditEntries(ctx context.Context, principal auth.Principal, in *auditInput) (_ *response[model.AuditPage], err error) {
	query := model.AuditQuery{Actor: in.Actor, Action: in.Action, Rule: in.Rule, Search: in.Search, Before: in.Before, Limit: in.Limit}
	query.From, query.To, err = parseTimeRange(in.From, in.To)
	if err != nil {
		return nil, err
	}
	entries, err := h.service.ListAuditEntries(ctx, principal, query)
	return respond(model.AuditPage{Entries: entries}, err)
}

func (h *handler) listUsers(ctx context.Context, principal auth.Principal, _ *empty) (*response[model.UserList], error) {
	users, err := h.service.Auth.ListUsers(ctx, principal)
	return respond(model.UserList{Users: users}, err)
}

func (h *handler) updateUser(ctx context.Context, principal auth.Principal, in *updateUserInput) (*response[model.User], error) {
	var change model.UserChange
	if err := in.decode(&change); err != nil {
		return nil, err
	}
	if in.IfMatch != "" && in.IfMatch != "*" {
		version, ok := parseETag(in.IfMatch)
		if !ok || version < 1 {
			return nil, newProblem(http.StatusPreconditionFailed, "If-Match: send the version of the user, from GET /users")
		}
		change.IfVersion = version
	}
	return respond(h.service.Auth.UpdateUser(ctx, principal, in.Name, change))
}

func (h *handler) deleteUser(ctx context.Context, principal auth.Principal, in *UserPath) (*empty, error) {
	return &empty{}, h.service.Auth.DeleteUser(ctx, principal, in.Name)
}

func (h *handler) listTokens(ctx context.Context, principal auth.Principal, _ *empty) (*response[model.TokenList], error) {
	tokens, err := h.service.Auth.ListTokens(ctx, principal)
	return respond(model.TokenList{Tokens: tokens}, err)
}

func (h *handler) revokeToken(ctx context.Context, principal auth.Principal, in *tokenPath) (*empty, error) {
	return &empty{}, h.service.Auth.RevokeToken(ctx, principal, in.ID)
}
