package web

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/internal/requestfield"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
	"github.com/weir-limiter/weir/web/internal/ruleform"
	"github.com/weir-limiter/weir/web/internal/ui"
)

const explainTitle = "Explain a request"

// mapRequestFields maps each built-in attribute to its field in q. The console handles a key only as a fingerprint.
func mapRequestFields(q *limiter.Request) map[string]*string {
	fields := map[string]*string{}
	for _, attribute := range rule.BuiltinAttributes {
		fields[attribute] = requestfield.FindBuiltin(q, attribute)
	}
	fields[rule.AttrKey] = &q.KeyFingerprint
	return fields
}

// buildExplainURL returns the Explain page for q. ruleID and the attribute name in subject preselect its actions.
func buildExplainURL(q limiter.Request, ruleID, subject string) string {
	query := url.Values{"namespace": {q.Namespace}}
	for name, field := range mapRequestFields(&q) {
		query.Set(name, formatFilterValue(*field))
	}
	if q.Cost > 1 {
		query.Set("cost", formatInt(q.Cost))
	}
	if len(q.Attributes) > 0 {
		custom := rule.Match{}
		for _, attribute := range q.Attributes {
			custom[attribute.Name] = rule.Values{attribute.Value}
		}
		query.Set("attributes", ruleform.FormatMatch(custom))
	}
	return buildURLWithQuery(explainSection.url, query, "rule", ruleID, "subject", subject)
}

func parseCheckRequest(values url.Values) (q limiter.Request, err error) {
	for name, field := range mapRequestFields(&q) {
		*field = parseFilterValue(values.Get(name))
	}
	q.Namespace = parseFilterValue(values.Get("namespace"))
	if _, ok := rule.ParseFingerprint(q.KeyFingerprint); !ok && q.KeyFingerprint != "" {
		return q, newFieldError(rule.AttrKey, "this masked key or partial fingerprint does not identify exactly one recently seen key: "+
			"enter the whole key or its whole fingerprint, or follow the Explain link in Decisions")
	}
	if cost := values.Get("cost"); cost != "" {
		if q.Cost, err = parseCountField(cost, "cost"); err != nil {
			return q, err
		}
	}
	if values.Get("attributes") == "" {
		return q, nil
	}
	custom, err := ruleform.ParseMatch(values.Get("attributes"))
	if err != nil {
		return q, newFieldError("attributes", err.Error())
	}
	for _, name := range slices.Sorted(maps.Keys(custom)) {
		if len(custom[name]) > 1 {
			return q, newFieldError("attributes", "a request has one value for "+name)
		}
		q.Attributes = append(q.Attributes, limiter.Attribute{Name: name, Value: custom[name][0]})
	}
	return q, nil
}

// explainResult is the view model of the Explain page.
type explainResult struct {
	form    ui.Form
	request limiter.Request
	model.Explained
	rules *store.Snapshot
	// selectedRule is the rule that the actions apply to. Its ID is empty if no rule applies.
	selectedRule rule.Rule
	// subject matches the caller. It is nil if no match can select only this caller.
	subject rule.Match
}

func (c *console) showExplain(r request) (view, error) {
	if !c.isFilterRedacted(r.Form) {
		return c.redirectToFilter(r)
	}
	if fingerprint := resolveMaskedKey(r, r.Form.Get(rule.AttrKey)); fingerprint != "" {
		return redirectTo(r.buildPageURL(rule.AttrKey, fingerprint), "")
	}
	result := explainResult{form: ui.Form{Values: r.Form}}
	v := view{title: explainTitle, section: explainSection}
	if len(r.Form) > 0 {
		if err := c.explainRequest(r, &result); err != nil {
			result.form.Errors = toFieldErrors(err)
		} else {
			v.refreshInterval = 2 * feedInterval
		}
	}
	v.body = explainPage(r, result, v.refreshInterval > 0)
	return v, nil
}

// submitExplain redirects to the form's GET URL, unless its attributes are malformed and so cannot be redacted.
func (c *console) submitExplain(r request) (view, error) {
	attributes := c.redactFilter(r.PostForm).Get("attributes")
	if _, err := ruleform.ParseMatch(attributes); attributes != "" && err != nil {
		return r.redisplayForm(newFieldError("attributes", err.Error()), func(r request, form ui.Form) (view, error) {
			form.Values = c.redactFilter(form.Values)
			return view{title: explainTitle, section: explainSection, body: explainPage(r, explainResult{form: form}, false)}, nil
		})
	}
	return c.redirectToFilter(r)
}

func (c *console) explainRequest(r request, result *explainResult) (err error) {
	if result.request, err = parseCheckRequest(r.Form); err != nil {
		return err
	}
	if result.Explained, err = r.fleet.Explain(r.Context(), result.request); err != nil {
		return err
	}
	if result.rules, err = c.service.GetRules(r.Context(), r.principal); err != nil {
		return err
	}
	result.selectedRule, _ = result.rules.Rule(selectRule(result.Explained, r.Form.Get("rule")))
	result.subject = buildSubjectMatch(result.request, result.selectedRule, r.Form.Get("subject"))
	return nil
}

// selectRule returns requestedID if that rule applies, and otherwise the rule that determined the decision.
func selectRule(e model.Explained, requestedID string) string {
	if slices.ContainsFunc(e.Rules, func(v limiter.RuleVerdict) bool { return v.Applies && v.Rule == requestedID }) {
		return requestedID
	}
	return e.Decision.Rule
}

// buildSubjectMatch returns a match for the caller of q. It uses attribute if q has a value for it, then the
// attributes that r counts by, then the first identifying attribute of q.
func buildSubjectMatch(q limiter.Request, r rule.Rule, attribute string) rule.Match {
	values := map[string]string{}
	for name, field := range mapRequestFields(&q) {
		values[name] = *field
	}
	for _, custom := range q.Attributes {
		values[custom.Name] = custom.Value
	}
	if address, isValid := rule.ParseAddress(q.IP); isValid {
		values[rule.AttrIP] = rule.FormatClient(address) // An IPv6 client is counted by its /64 prefix.
	}
	names := r.WithDefaults().Per
	if values[attribute] != "" {
		names = []string{attribute}
	} else if r.ID == "" || len(names) == 0 {
		identifiers := []string{rule.AttrTenant, rule.AttrKey, rule.AttrUser, rule.AttrIP}
		index := slices.IndexFunc(identifiers, func(name string) bool { return values[name] != "" })
		if index < 0 {
			return nil
		}
		names = identifiers[index : index+1]
	}
	if slices.Contains(names, rule.AttrUser) {
		names = append(slices.Clone(names), rule.AttrTenant) // User names are unique only within a tenant.
	}
	match := rule.Match{}
	for _, name := range names {
		// "*" is a wildcard in a match, so blocking a caller named "*" would block all callers.
		if values[names[0]] == "" || strings.Contains(values[name], "*") {
			return nil
		}
		match[name] = rule.Values{values[name]}
	}
	return match
}

func (result explainResult) buildOverrideForm(r request) ui.Form {
	values := url.Values{"back": {r.URL.RequestURI()}}
	if result.subject != nil {
		values.Set("match", ruleform.FormatMatch(result.subject))
	}
	return ui.Form{Values: values}
}

func (result explainResult) buildResetPrompt() string {
	if len(result.selectedRule.WithDefaults().Per) == 0 {
		return "All callers share the one counter of " + result.selectedRule.ID + ". Reset it?"
	}
	return ""
}

// formatVerdictLimit formats the effective limit of v, which may come from an override, with the rule's window.
func (result explainResult) formatVerdictLimit(v limiter.RuleVerdict) string {
	r, exists := result.rules.Rule(v.Rule)
	if !exists {
		return ui.FormatCount(v.Limit)
	}
	r.Limit = v.Limit
	return formatLimit(&r)
}

func (result explainResult) describeSource() string {
	return "according to " + result.Worker + ", region " + result.Region
}

func (c *console) resetCounter(r request) (view, error) {
	q, err := parseCheckRequest(r.Form)
	if err != nil {
		return view{}, err
	}
	reached, err := c.service.ResetCounter(r.Context(), r.principal, r.Form.Get("rule"), q)
	if err != nil {
		return view{}, err
	}
	return redirectTo(buildResetResultURL(r), "Reset the balance on "+ui.Pluralize(reached.Workers, "worker")+".")
}

// buildResetResultURL returns the Explain page of the request whose counter r resets.
func buildResetResultURL(r request) string {
	return buildURLWithQuery(explainSection.url, r.URL.Query())
}
