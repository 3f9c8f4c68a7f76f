package web

import (
	"net/url"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/rule/rulefile"
	"github.com/weir-limiter/weir/web/internal/ruleform"
)

// switchView converts the editor between its form view and its YAML view. The rule does not have to be valid, only
// representable in the other view without loss.
func (c *console) switchView(r request) (view, error) {
	values := r.PostForm
	var err error
	switch isYAML := values.Has(yamlField); {
	case isYAML && values.Get("do") == "fields":
		values, err = c.convertYAMLToFields(values.Get(yamlField))
	case !isYAML && values.Get("do") == "yaml":
		values, err = c.convertFieldsToYAML(values)
	}
	if err != nil {
		return c.redisplayEditor(r, editor{}, err)
	}
	ruleform.Form{Values: values}.RedactKeys(c.service.Fingerprint)
	values.Set("version", r.Form.Get("version"))
	values.Set("draft_version", r.Form.Get("draft_version"))
	return c.buildEditorView(r, editor{Values: values})
}

func (c *console) convertYAMLToFields(text string) (url.Values, error) {
	if strings.TrimSpace(text) == "" {
		return url.Values{}, nil
	}
	decoded, err := rulefile.DecodeRule([]byte(text))
	if err != nil {
		return nil, toYAMLFieldErrors(err)
	}
	if decoded.Overrides != nil {
		return nil, newFieldError(yamlField, "the form view has no overrides field: save from this view, or remove overrides")
	}
	if normalized, err := decoded.Normalize(nil); err == nil {
		decoded = normalized // A select preselects only the canonical spelling of an option.
	}
	return ruleform.FromRule(decoded).Values, nil
}

func (c *console) convertFieldsToYAML(values url.Values) (url.Values, error) {
	form := ruleform.Form{Values: values}
	form.RedactKeys(c.service.Fingerprint)
	parsed, fieldErrors := form.ParseRule()
	isLimitBlank := strings.TrimSpace(values.Get("limit")) == ""
	fieldErrors = slices.DeleteFunc(fieldErrors, func(err rule.FieldError) bool { return isLimitBlank && err.Field == "limit" })
	if len(fieldErrors) > 0 {
		return nil, fieldErrors
	}
	encoded, err := rulefile.MarshalRule(parsed)
	if err != nil {
		return nil, err
	}
	text := string(encoded)
	if isLimitBlank {
		// A limit of 0 would be valid, and would refuse every request.
		text = strings.Replace(text, "\nlimit: 0\n", "\nlimit:\n", 1)
	}
	return url.Values{yamlField: {text}}, nil
}
