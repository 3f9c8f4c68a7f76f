package web

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/web/internal/ruleform"
	"github.com/weir-limiter/weir/web/internal/ui"
)

const (
	// yamlField contains the rule in the YAML view. A form without this field is in the form view.
	yamlField = "yaml"
	// maxConflictRevisions keeps the editor's fields within about one screen of the conflict banner.
	maxConflictRevisions = 5
)

// editor is the view model of the rule editor.
type editor struct {
	ui.Form
	// id is empty for a new rule.
	id         string
	url        string
	templateID string
	preview    preview
	// isRedisplayed is set if the form contains submitted values that have not been saved.
	isRedisplayed bool
	// conflicts are the revisions of the rule since the editor was opened, newest first.
	conflicts []model.Revision
	// conflictingDraft is set if another trial has started since the editor was opened.
	conflictingDraft *model.DraftConflictError
	// action is the "do" parameter of the failed submission. Resolving a conflict repeats that action.
	action string
}

func (c *console) showEditor(r request) (view, error) {
	if r.ruleID() == "" {
		initial := selectInitialRule(r)
		initial.Namespace = r.getDefaultNamespace()
		return c.buildEditorView(r, editor{Values: ruleform.FromRule(initial).Values})
	}
	stored, err := c.loadRule(r)
	if err != nil {
		return view{}, err
	}
	values := ruleform.FromRule(stored.Rule).Values
	values.Set("version", formatInt(stored.version()))
	if r.Form.Has("limit") && !values.Has(yamlField) {
		values.Set("limit", r.Form.Get("limit")) // The Demand page links here with its suggestion.
	}
	if draft, exists := stored.findDraft(); exists {
		values.Set("draft_version", formatInt(draft.version()))
	}
	return c.buildEditorView(r, editor{Values: values})
}

// selectInitialRule returns the rule that prefills the editor: a block, a template or the default.
func selectInitialRule(r request) rule.Rule {
	if match, err := ruleform.ParseMatch(r.Form.Get("block")); err == nil {
		return rule.Rule{Scope: rule.ScopeGlobal, Match: match, Window: "1m"}
	}
	for _, template := range ruleform.Templates {
		if template.Rule.ID == r.Form.Get("template") {
			return template.Rule
		}
	}
	return rule.Rule{Scope: rule.ScopeTenant, Limit: 100, Window: "1m"}
}

func (c *console) buildEditorView(r request, e editor) (_ view, err error) {
	e.id = r.ruleID()
	e.url = r.URL.Path
	e.isRedisplayed = r.Method == http.MethodPost
	e.templateID = r.Form.Get("template")
	e.preview, err = c.buildPreview(r, e.Values)
	return view{title: e.title(), section: rulesSection, body: editorPage(e)}, err
}

func (e editor) title() string {
	if e.id == "" {
		return "New rule"
	}
	return "Edit " + e.id
}

func (e editor) cancelURL() string {
	if e.id == "" {
		return rulesSection.url
	}
	return buildRuleURL(e.id)
}

// versionAfterConflict returns the rule's version after the newest conflicting revision: 0 if that deleted it.
func (e editor) versionAfterConflict() int64 {
	latest := e.conflicts[0]
	if len(latest.Changes) > 0 && latest.Changes[0].Kind == rule.Deleted {
		return 0
	}
	return latest.Revision
}

func (c *console) submitEditor(r request) (view, error) {
	if action := r.Form.Get("do"); action == "yaml" || action == "fields" {
		return c.switchView(r)
	}
	r.acceptOverwrite("over", "version")
	r.acceptOverwrite("over_draft", "draft_version")
	var v view
	edited, err := c.parseRule(r, r.PostForm)
	if err == nil {
		v, err = c.applyEdit(r, edited)
	}
	if err == nil {
		return v, nil
	}
	e := editor{action: r.Form.Get("do")}
	if draftErr, ok := errors.AsType[*model.DraftConflictError](err); ok {
		e.conflictingDraft = draftErr
	} else if errors.Is(err, model.ErrStale) {
		e.conflicts, err = c.findConflicts(r, edited.ID, err)
	}
	return c.redisplayEditor(r, e, err)
}

func (c *console) redisplayEditor(r request, e editor, err error) (view, error) {
	return r.redisplayForm(err, func(r request, form ui.Form) (view, error) {
		e.Form = form
		return c.buildEditorView(r, e)
	})
}

func (c *console) applyEdit(r request, edited rule.Rule) (view, error) {
	if r.Form.Get("do") == "try" {
		return c.startTrial(r, edited)
	}
	result, err := c.service.PutRule(r.Context(), r.principal, edited, r.requireFormVersion())
	if err != nil {
		return view{}, err
	}
	v := view{redirectURL: buildRuleURL(edited.ID), warning: truncateText(strings.Join(result.Warnings, " "))}
	v.notice = "Saved as revision " + formatInt(result.Revision) + "."
	if !result.Changed {
		v.notice = "The rule is unchanged, so no revision was created."
	}
	return v, nil
}

// findConflicts returns the revisions that caused staleErr, and the error to display.
func (c *console) findConflicts(r request, id string, staleErr error) ([]model.Revision, error) {
	if r.ruleID() == "" {
		return nil, newFieldError("id", "a rule with the id "+id+" already exists: choose another id")
	}
	revisions, err := c.service.ListRevisions(r.Context(), r.principal, model.HistoryQuery{Rule: id, Limit: maxConflictRevisions, Changes: 1})
	if err != nil {
		return nil, err
	}
	formVersion := r.parseIntParam("version")
	return slices.DeleteFunc(revisions, func(revision model.Revision) bool { return revision.Revision <= formVersion }), staleErr
}
