package web

import (
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/rule/rulefile"
	"github.com/weir-limiter/weir/web/internal/ruleform"
)

// parseRule parses the form view or the YAML view of the editor into a normalized rule.
func (c *console) parseRule(r request, values url.Values) (parsed rule.Rule, err error) {
	if values.Has(yamlField) {
		parsed, err = rulefile.ParseRule([]byte(values.Get(yamlField)))
		err = toYAMLFieldErrors(err)
	} else {
		parsed, err = c.parseRuleFields(values)
	}
	if id := r.ruleID(); err == nil && id != "" && parsed.ID != id {
		err = newFieldError("id", "the id cannot change, because counters and history are keyed by it: keep "+id+", or create a new rule")
	}
	return parsed, err
}

// toYAMLFieldErrors attributes the errors of a rule file to the YAML field. Any other error is returned unchanged.
func toYAMLFieldErrors(err error) error {
	lineErrors, ok := errors.AsType[rulefile.Errors](err)
	if !ok {
		return err
	}
	var fieldErrors rule.FieldErrors
	for _, lineErr := range lineErrors {
		fieldErrors = append(fieldErrors, rule.FieldError{Field: yamlField, Problem: lineErr.Error()})
	}
	return fieldErrors
}

// parseRuleFields returns the syntax errors of the form together with the validation errors of its other fields.
// It replaces the API keys in values with their fingerprints.
func (c *console) parseRuleFields(values url.Values) (rule.Rule, error) {
	form := ruleform.Form{Values: values}
	form.RedactKeys(c.service.Fingerprint)
	parsed, fieldErrors := form.ParseRule()
	normalized, err := parsed.Normalize(nil)
	if fieldErrors == nil {
		return normalized, err
	}
	validationErrors, _ := errors.AsType[rule.FieldErrors](err)
	for _, validationErr := range validationErrors {
		isSameField := func(reported rule.FieldError) bool { return strings.HasPrefix(validationErr.Field, reported.Field) }
		if !slices.ContainsFunc(fieldErrors, isSameField) {
			fieldErrors = append(fieldErrors, validationErr)
		}
	}
	return parsed, fieldErrors
}
