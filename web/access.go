package web

import (
	"errors"
	"net/url"
	"time"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/web/internal/ui"
)

func buildAccessTabs(tokens bool) []ui.Link {
	return []ui.Link{{Label: "Users", URL: accessSection.url, Current: !tokens}, {Label: "Tokens", URL: tokensPath, Current: tokens}}
}

func (c *console) showUsers(r request, form ui.Form) (view, error) {
	users, err := c.service.Auth.ListUsers(r.Context(), r.principal)
	users, pages := paginate(r, users)
	return view{title: "Users", section: accessSection, body: usersPage(users, pages, form)}, err
}

// submitUser creates, updates or deletes a user, according to the "do" parameter.
func (c *console) submitUser(r request) (view, error) {
	var notice string
	var err error
	switch name := r.Form.Get("user"); r.Form.Get("do") {
	case "update":
		notice = "Saved " + name + "."
		err = c.updateUser(r, name)
	case "delete":
		notice = "Deleted " + name + "."
		err = c.service.Auth.DeleteUser(r.Context(), r.principal, name)
	default:
		newUser := model.NewUser{Name: r.Form.Get("name"), Role: model.Role(r.Form.Get("role")), Password: r.Form.Get("password")}
		newUser.Namespaces = parseNamespaces(r.Form.Get("namespaces"))
		notice = "Added " + newUser.Name + "."
		_, err = c.service.Auth.CreateUser(r.Context(), r.principal, newUser)
		err = assignErrorToField(err, model.ErrExists, "name", "a user with this name already exists")
	}
	if err != nil {
		return r.redisplayForm(err, c.showUsers)
	}
	return redirectTo(accessSection.url, notice)
}

// updateUser applies the form in a user's row, whose field names have the prefix "new_".
func (c *console) updateUser(r request, name string) error {
	change := model.UserChange{
		Role:      model.Role(r.Form.Get("new_role")),
		Password:  r.Form.Get("new_password"),
		IfVersion: r.parseIntParam("version"),
	}
	if r.Form.Has("new_namespaces") {
		change.Namespaces = append(model.Namespaces{}, parseNamespaces(r.Form.Get("new_namespaces"))...) // nil would keep the list
	}
	_, err := c.service.Auth.UpdateUser(r.Context(), r.principal, name, change)
	fieldErrors, _ := errors.AsType[rule.FieldErrors](err)
	for i := range fieldErrors {
		fieldErrors[i].Field = "new_" + fieldErrors[i].Field
	}
	return assignErrorToField(err, auth.ErrLastAdmin, "new_role", auth.ErrLastAdmin.Error())
}

// buildUserRowForm returns the form in the row of user. It has the submitted values if they failed validation, and
// otherwise the stored ones, so that a stale role is never submitted again.
func buildUserRowForm(user model.User, submitted ui.Form) ui.Form {
	if submitted.Values.Get("user") == user.Name && submitted.FindError("new_role", "new_namespaces", "new_password") != "" {
		submitted.ID = "user-" + user.Name
		return submitted
	}
	values := url.Values{"user": {user.Name}, "new_role": {string(user.Role)}, "version": {formatInt(user.Version)}}
	values.Set("new_namespaces", user.Namespaces.String())
	return ui.Form{ID: "user-" + user.Name, Values: values}
}

func (c *console) showTokens(r request, form ui.Form) (view, error) {
	return c.buildTokensView(r, form, model.IssuedToken{})
}

func (c *console) buildTokensView(r request, form ui.Form, issued model.IssuedToken) (view, error) {
	tokens, err := c.service.Auth.ListTokens(r.Context(), r.principal)
	tokens, pages := paginate(r, tokens)
	if form.Values == nil {
		form.Values = url.Values{"namespaces": {r.getDefaultNamespace()}}
	}
	return view{title: "Tokens", section: accessSection, body: tokensPage(r, tokens, pages, form, issued)}, err
}

func (c *console) submitToken(r request) (view, error) {
	if id := r.Form.Get("revoke"); id != "" {
		if err := c.service.Auth.RevokeToken(r.Context(), r.principal, id); err != nil {
			return r.redisplayForm(err, c.showTokens)
		}
		return redirectTo(tokensPath, "Revoked. Its clients have been disconnected.")
	}
	newToken := model.NewToken{Name: r.Form.Get("name"), Role: model.Role(r.Form.Get("role"))}
	newToken.Namespaces = parseNamespaces(r.Form.Get("namespaces"))
	if days := r.parseIntParam("days"); days > 0 {
		newToken.Expires = time.Now().AddDate(0, 0, int(days))
	}
	issued, err := c.service.Auth.CreateToken(r.Context(), r.principal, newToken)
	if err != nil {
		err = assignErrorToField(err, model.ErrExists, "name", "a token with this name already exists: choose another name, or revoke that token")
		return r.redisplayForm(err, c.showTokens)
	}
	// There is no redirect, because the secret must not be put in a cookie or a URL. The secret is displayed even if
	// the list cannot be read, since this is the only opportunity.
	v, listErr := c.buildTokensView(r, ui.Form{}, issued)
	if listErr != nil {
		v.body = issuedTokenCard(issued)
	}
	v.notice = "Created the token " + issued.Name + "."
	return v, nil
}

func (c *console) showAccount(r request, form ui.Form) (view, error) {
	return view{title: "Your account", body: accountPage(r.principal, form)}, nil
}

func (c *console) changePassword(r request) (view, error) {
	if err := c.service.Auth.ChangePassword(r.Context(), r.principal, r.Form.Get("current"), r.Form.Get("password")); err != nil {
		return r.redisplayForm(err, c.showAccount)
	}
	return redirectTo(accountPath, "Your password is changed, and your other sessions have ended.")
}
