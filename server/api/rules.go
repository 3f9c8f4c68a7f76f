package api

import (
	"context"
	"net/http"
	"reflect"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/model"
)

// RulePath is the path parameter of a rule.
type RulePath struct {
	ID string `path:"id"`
}

// RuleProjection selects the fields of a rule that are returned.
type RuleProjection struct {
	Overrides bool `query:"overrides" default:"true" doc:"With false, overrides are omitted."`
}

func (p RuleProjection) project(r rule.Rule) rule.Rule {
	if !p.Overrides {
		return r.WithOverrides(nil)
	}
	return r
}

// Search is the query parameter of a search in rules or overrides.
type Search struct {
	Query string `query:"q" maxLength:"1000" doc:"Terms that must all occur, in any case: text, or NAME=VALUE for a condition. Give a key as its fingerprint."`
}

type listRulesInput struct {
	RuleProjection
	Search
}

type writeRulesInput struct {
	DryRunWrite
	JSONBody
}

type getRuleInput struct {
	RulePath
	RuleProjection
}

type putRuleInput struct {
	RulePath
	RuleProjection
	ConditionalWrite
	JSONBody
}

type deleteRuleInput struct {
	RulePath
	ConditionalWrite
}

// ruleActionInput is the input of a write to one rule that has no body.
type ruleActionInput struct {
	RulePath
	DryRunWrite
}

func (h *handler) registerRuleRoutes() {
	register(h, route{pattern: "GET /rules", id: "list-rules", summary: "List or search the rules", role: model.RoleViewer}, h.listRules)
	register(h, route{pattern: "PUT /rules", id: "replace-rules", summary: "Replace the whole set in one transaction",
		role: model.RoleEditor, bodyType: reflect.TypeFor[model.RuleList](), maxBodyBytes: maxRulesBodyBytes}, h.replaceRules)
	register(h, route{pattern: "PATCH /rules", id: "merge-rules", summary: "Write or delete some rules in one transaction",
		role: model.RoleEditor, bodyType: reflect.TypeFor[model.RuleMerge](), maxBodyBytes: maxRulesBodyBytes}, h.mergeRules)
	register(h, route{pattern: "GET /rules/{id}", id: "get-rule", summary: "Get a rule", role: model.RoleViewer}, h.getRule)
	documentCreatedResponse(register(h, route{pattern: "PUT /rules/{id}", id: "put-rule", summary: "Create or replace a rule",
		role: model.RoleEditor, bodyType: reflect.TypeFor[rule.Rule](), maxBodyBytes: maxRulesBodyBytes}, h.putRule))
	register(h, route{pattern: "DELETE /rules/{id}", id: "delete-rule", summary: "Delete a rule and its draft", role: model.RoleEditor}, h.deleteRule)
}

func (h *handler) listRules(ctx context.Context, principal auth.Principal, in *listRulesInput) (*versionedResponse[model.RuleSet], error) {
	snapshot, err := h.service.GetRules(ctx, principal)
	if err != nil {
		return nil, err
	}
	search := h.service.ParseRuleSearch(in.Query)
	set := model.RuleSet{Revision: snapshot.Revision, Rules: []rule.Rule{}}
	for i := range snapshot.Rules {
		if search.MatchesRule(&snapshot.Rules[i]) {
			set.Rules = append(set.Rules, in.project(snapshot.Rules[i]))
		}
	}
	return newVersionedResponse(set, snapshot.Revision, snapshot.Revision), nil
}

func (h *handler) replaceRules(ctx context.Context, principal auth.Principal, in *writeRulesInput) (*versionedResponse[model.Outcome], error) {
	rules, err := rule.DecodePackedRules(in.bytes())
	if err != nil {
		return nil, err
	}
	return respondWithOutcome(h.service.WriteRules(ctx, principal, server.Batch{Put: rules, Prune: true}, in.toOptions()))
}

// fieldPresence records that a field was given, without copying its value.
type fieldPresence struct{ isPresent bool }

func (f *fieldPresence) UnmarshalJSON([]byte) error {
	f.isPresent = true
	return nil
}

func (h *handler) mergeRules(ctx context.Context, principal auth.Principal, in *writeRulesInput) (_ *versionedResponse[model.Outcome], err error) {
	var body struct {
		model.RuleMerge
		// Rules shadows RuleMerge.Rules, so that rule.DecodePackedRules reports the errors with their paths.
		Rules fieldPresence `json:"rules"`
	}
	if err := in.decode(&body); err != nil {
		return nil, err
	}
	if !body.Rules.isPresent && body.Delete == nil {
		return nil, rule.FieldErrorf("rules", "missing: give the rules to write, the ids to delete, or both")
	}
	batch := server.Batch{Delete: body.Delete}
	if body.Rules.isPresent {
		batch.Put, err = rule.DecodePackedRules(in.bytes(), "delete")
		if err != nil {
			return nil, err
		}
	}
	return respondWithOutcome(h.service.WriteRules(ctx, principal, batch, in.toOptions()))
}

func (h *handler) getRule(ctx context.Context, principal auth.Principal, in *getRuleInput) (*versionedResponse[rule.Rule], error) {
	r, snapshot, err := h.service.GetRule(ctx, principal, in.ID)
	if err != nil {
		return nil, err
	}
	return newVersionedResponse(in.project(r), snapshot.Version(r.ID), snapshot.Revision), nil
}

// decodeRule decodes the body as the rule with pathID.
func (b JSONBody) decodeRule(pathID string) (rule.Rule, error) {
	var packed rule.PackedRule
	if err := packed.UnmarshalJSON(b.bytes()); err != nil {
		return rule.Rule{}, err
	}
	r := packed.Rule
	if r.ID != "" && r.ID != pathID {
		return r, rule.FieldErrorf("id", "the body has %.128q and the path %.128q: make them equal, or omit it from the body", r.ID, pathID)
	}
	r.ID = pathID
	return r, nil
}

func (h *handler) putRule(ctx context.Context, principal auth.Principal, in *putRuleInput) (*versionedResponse[rule.Rule], error) {
	r, err := in.decodeRule(in.ID)
	if err != nil {
		return nil, err
	}
	result, err := h.service.PutRule(ctx, principal, r, in.toOptions())
	if err != nil {
		return nil, err
	}
	stored, _ := result.Rules.Rule(r.ID)
	out := newVersionedResponse(in.project(stored), result.Rules.Version(r.ID), result.Revision)
	if result.Changed && result.Changes[0].Kind == rule.Created {
		out.Status = http.StatusCreated
	}
	return out, nil
}

func (h *handler) deleteRule(ctx context.Context, principal auth.Principal, in *deleteRuleInput) (*deletedResponse, error) {
	result, err := h.service.DeleteRule(ctx, principal, in.ID, in.toOptions())
	return &deletedResponse{result.Revision}, err
}
