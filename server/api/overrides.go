package api

import (
	"context"
	"reflect"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

// OverridePath is the path parameters of an override.
type OverridePath struct {
	RulePath
	Override string `path:"override" doc:"The override's id."`
}

type listOverridesInput struct {
	RulePath
	Search
	Offset int `query:"offset" minimum:"0"`
	Limit  int `query:"limit" minimum:"1" maximum:"10000" default:"1000"`
}

type putOverrideInput struct {
	RulePath
	ConditionalWrite
	JSONBody
}

type updateOverrideInput struct {
	OverridePath
	ConditionalWrite
	JSONBody
}

type deleteOverrideInput struct {
	OverridePath
	ConditionalWrite
}

func (h *handler) registerOverrideRoutes() {
	register(h, route{pattern: "GET /rules/{id}/overrides", id: "list-overrides", summary: "List or search a rule's overrides", role: model.RoleViewer}, h.listOverrides)
	register(h, route{pattern: "POST /rules/{id}/overrides", id: "set-override", summary: "Add a pinned override after the blocks, replacing any with the same match",
		role: model.RoleEditor, bodyType: reflect.TypeFor[rule.Override]()}, h.putOverride)
	register(h, route{pattern: "PATCH /rules/{id}/overrides/{override}", id: "update-override", summary: "Change the given fields of an override",
		role: model.RoleEditor, bodyType: reflect.TypeFor[model.OverrideChange]()}, h.updateOverride)
	register(h, route{pattern: "DELETE /rules/{id}/overrides/{override}", id: "delete-override", summary: "Delete an override", role: model.RoleEditor}, h.deleteOverride)
}

func toNamedOverride(override store.Override) model.NamedOverride {
	return model.NamedOverride{ID: override.ID, Override: override.Override, Pinned: override.Pinned}
}

func (h *handler) listOverrides(ctx context.Context, principal auth.Principal, in *listOverridesInput) (*versionedResponse[model.OverridePage], error) {
	_, snapshot, err := h.service.GetRule(ctx, principal, in.ID)
	if err != nil {
		return nil, err
	}
	search := h.service.ParseRuleSearch(in.Query)
	page := model.OverridePage{Overrides: []model.NamedOverride{}}
	for _, entry := range snapshot.Overrides(in.ID) {
		if !search.MatchesOverride(entry.PackedOverride) {
			continue
		}
		if page.Total >= in.Offset && len(page.Overrides) < in.Limit {
			page.Overrides = append(page.Overrides, toNamedOverride(store.NewOverride(entry.Unpack(), entry.Pinned)))
		}
		page.Total++
	}
	return newVersionedResponse(page, snapshot.Version(in.ID), snapshot.Revision), nil
}

func (h *handler) putOverride(ctx context.Context, principal auth.Principal, in *putOverrideInput) (*versionedResponse[model.NamedOverride], error) {
	var override rule.Override
	if err := override.UnmarshalJSON(in.bytes()); err != nil {
		return nil, err
	}
	return in.respondWithOverride(h.service.PutOverride(ctx, principal, in.ID, override, in.toOptions()))
}

func (h *handler) updateOverride(ctx context.Context, principal auth.Principal, in *updateOverrideInput) (*versionedResponse[model.NamedOverride], error) {
	var change model.OverrideChange
	if err := in.decode(&change); err != nil {
		return nil, err
	}
	return in.respondWithOverride(h.service.UpdateOverride(ctx, principal, in.ID, in.Override, change, in.toOptions()))
}

func (p RulePath) respondWithOverride(override store.Override, result server.WriteResult, err error) (*versionedResponse[model.NamedOverride], error) {
	if err != nil {
		return nil, err
	}
	named := toNamedOverride(override)
	named.Warnings = result.Warnings
	return newVersionedResponse(named, result.Rules.Version(p.ID), result.Revision), nil
}

func (h *handler) deleteOverride(ctx context.Context, principal auth.Principal, in *deleteOverrideInput) (*deletedResponse, error) {
	result, err := h.service.DeleteOverride(ctx, principal, in.ID, in.Override, in.toOptions())
	return &deletedResponse{result.Revision}, err
}
