package web

import (
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/store"
)

// preview describes the rule in the editor before it is saved.
type preview struct {
	description string
	// response is an example of the custom rejection, as HTTP text.
	response         string
	errors, warnings rule.FieldErrors
	// prediction is nil if the rule has no measured demand.
	prediction *demandView
}

func (c *console) servePreview(w http.ResponseWriter, r request) error {
	p, err := c.buildPreview(r, r.PostForm)
	if err != nil {
		return err
	}
	writeHTML(w, r.Request, http.StatusOK, previewPanel(p))
	return nil
}

func (c *console) buildPreview(r request, values url.Values) (preview, error) {
	if !values.Has(yamlField) && strings.TrimSpace(values.Get("id")) == "" {
		// The description does not use the id, so a placeholder lets it render before one is entered.
		values = values.Clone()
		values.Set("id", "unnamed")
	}
	edited, err := c.parseRule(r, values)
	if fieldErrors, ok := errors.AsType[rule.FieldErrors](err); ok {
		return preview{errors: fieldErrors}, nil
	}
	if err != nil {
		return preview{}, err
	}
	stored, err := c.findRule(r)
	if err != nil {
		return preview{}, err
	}
	if edited.Overrides == nil {
		edited = edited.WithOverrideList(stored.GetOverrideList())
	}
	return preview{description: edited.Describe(), response: formatExampleResponse(edited), warnings: findWarnings(edited, stored.snapshot), prediction: predictRefusals(r, edited)}, nil
}

// findWarnings returns the warnings of r. It passes [rule.CollectWarnings] only r and the stored rules that r replaces,
// so that its cost does not depend on the size of snapshot.
func findWarnings(r rule.Rule, snapshot *store.Snapshot) (warnings rule.FieldErrors) {
	rules := []rule.Rule{r}
	for _, id := range r.Replaces {
		if replaced, exists := snapshot.Rule(id); exists {
			rules = append(rules, replaced)
		}
	}
	for _, warning := range rule.CollectWarnings(rules) {
		if field, ok := strings.CutPrefix(warning.Field, "rules[0]."); ok {
			warnings = append(warnings, rule.FieldError{Field: field, Problem: warning.Problem})
		}
	}
	return warnings
}
