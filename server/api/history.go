package api

import (
	"context"

	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/model"
)

// changesPerRevision times the default page size of 50 is the service's limit of 1,000 changes per page.
const changesPerRevision = 20

// RevisionPath is the path parameter of a revision.
type RevisionPath struct {
	Revision int64 `path:"n" minimum:"0"`
}

type listRevisionsInput struct {
	Paging
	Rule string `query:"rule" pattern:"^[a-z0-9._-]+$" doc:"Only the changes to this rule."`
}

type rollbackInput struct {
	RevisionPath
	DryRunWrite
	Rule string `query:"rule" doc:"Roll back only this rule."`
}

func (h *handler) registerHistoryRoutes() {
	register(h, route{pattern: "GET /revisions", id: "list-revisions", summary: "List the revisions", role: model.RoleViewer}, h.listRevisions)
	register(h, route{pattern: "GET /revisions/{n}", id: "get-revision", summary: "Get a revision, with its first 1,000 changes", role: model.RoleViewer}, h.getRevision)
	register(h, route{pattern: "GET /revisions/{n}/rollout", id: "get-rollout", summary: "Count the workers that enforce a revision", role: model.RoleViewer}, h.getRollout)
	register(h, route{pattern: "POST /revisions/{n}/rollback", id: "roll-back", summary: "Restore a revision, as a new one", role: model.RoleEditor}, h.rollBack)
	register(h, route{pattern: "POST /rules/{id}/restore", id: "restore-rule", summary: "Restore a deleted rule", role: model.RoleEditor}, h.restoreRule)
}

func (h *handler) listRevisions(ctx context.Context, principal auth.Principal, in *listRevisionsInput) (*response[model.RevisionPage], error) {
	query := model.HistoryQuery{Rule: in.Rule, Before: in.Before, Limit: in.Limit, Changes: changesPerRevision}
	revisions, err := h.service.ListRevisions(ctx, principal, query)
	return respond(model.RevisionPage{Revisions: revisions}, err)
}

func (h *handler) getRevision(ctx context.Context, principal auth.Principal, in *RevisionPath) (*response[model.Revision], error) {
	return respond(h.service.GetRevision(ctx, principal, in.Revision))
}

func (h *handler) getRollout(ctx context.Context, principal auth.Principal, in *RevisionPath) (*response[model.Rollout], error) {
	return respond(h.service.GetRollout(ctx, principal, in.Revision))
}

func (h *handler) rollBack(ctx context.Context, principal auth.Principal, in *rollbackInput) (*versionedResponse[model.Outcome], error) {
	return respondWithOutcome(h.service.Rollback(ctx, principal, in.Revision, in.Rule, in.toOptions()))
}

func (h *handler) restoreRule(ctx context.Context, principal auth.Principal, in *ruleActionInput) (*versionedResponse[model.Outcome], error) {
	return respondWithOutcome(h.service.RestoreRule(ctx, principal, in.ID, in.toOptions()))
}
