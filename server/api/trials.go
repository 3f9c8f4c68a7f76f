package api

import (
	"context"
	"reflect"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/model"
)

type startTrialInput struct {
	RulePath
	DryRunWrite
	Replace bool `query:"replace" doc:"Replace a different draft of the rule. Without it, such a draft causes 409."`
	JSONBody
}

func (h *handler) registerTrialRoutes() {
	register(h, route{pattern: "PUT /rules/{id}/trial", id: "start-trial", summary: "Run a rule in shadow: as a draft, if the rule is enforced",
		role: model.RoleEditor, bodyType: reflect.TypeFor[rule.Rule](), maxBodyBytes: maxRulesBodyBytes}, h.startTrial)
	register(h, route{pattern: "GET /rules/{id}/trial", id: "get-trial", summary: "Get a trial's result, and what enforcing it would change", role: model.RoleViewer}, h.getTrial)
	register(h, route{pattern: "POST /rules/{id}/trial/enforce", id: "enforce-trial", summary: "Enforce a draft or shadow rule", role: model.RoleEditor}, h.enforceTrial)
	register(h, route{pattern: "DELETE /rules/{id}/trial", id: "discard-draft", summary: "Delete a rule's draft", role: model.RoleEditor}, h.discardDraft)
}

func (h *handler) startTrial(ctx context.Context, principal auth.Principal, in *startTrialInput) (*versionedResponse[model.Outcome], error) {
	r, err := in.decodeRule(in.ID)
	if err != nil {
		return nil, err
	}
	options := server.TrialOptions{WriteOptions: in.toOptions()}
	if in.Replace {
		options.ReplaceDraftVersion = server.AnyDraft
	}
	_, result, err := h.service.StartTrial(ctx, principal, r, options)
	return respondWithOutcome(result, err)
}

type trialResponse struct {
	ETag string `header:"ETag" doc:"The trial's version."`
	Body model.Trial
}

func (h *handler) getTrial(ctx context.Context, principal auth.Principal, in *RulePath) (*trialResponse, error) {
	trial, err := h.service.GetTrial(ctx, principal, in.ID)
	return &trialResponse{ETag: formatETag(trial.Version), Body: trial}, err
}

func (h *handler) enforceTrial(ctx context.Context, principal auth.Principal, in *ruleActionInput) (*versionedResponse[model.Outcome], error) {
	_, result, err := h.service.EnforceTrial(ctx, principal, in.ID, in.toOptions())
	return respondWithOutcome(result, err)
}

func (h *handler) discardDraft(ctx context.Context, principal auth.Principal, in *ruleActionInput) (*versionedResponse[model.Outcome], error) {
	return respondWithOutcome(h.service.DiscardDraft(ctx, principal, in.ID, in.toOptions()))
}
