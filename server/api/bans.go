package api

import (
	"context"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/model"
)

type listBansInput struct {
	Rule   string `query:"rule" maxLength:"128"`
	Search string `query:"q" maxLength:"200" doc:"Part of the subject, in any case."`
	Limit  int    `query:"limit" minimum:"1" maximum:"500" default:"100"`
	Before string `query:"before" pattern:"^[0-9a-f]{32}$" doc:"The value of next in the previous page."`
}

type liftBanInput struct {
	ID string `path:"id" maxLength:"128"`
}

func (h *handler) registerBanRoutes() {
	register(h, route{pattern: "GET /bans", id: "list-bans", summary: "List the active bans, newest first", role: model.RoleViewer}, h.listBans)
	register(h, route{pattern: "DELETE /bans/{id}", id: "lift-ban", summary: "Lift a ban and reset its counter", role: model.RoleEditor}, h.liftBan)
}

func (h *handler) listBans(ctx context.Context, principal auth.Principal, in *listBansInput) (*response[model.BanPage], error) {
	return respond(h.service.ListBans(ctx, principal, limiter.BanQuery{Rule: in.Rule, Search: in.Search, Before: in.Before, Limit: in.Limit}))
}

func (h *handler) liftBan(ctx context.Context, principal auth.Principal, in *liftBanInput) (*response[limiter.Ban], error) {
	return respond(h.service.LiftBan(ctx, principal, in.ID))
}
