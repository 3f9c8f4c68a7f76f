package web

import (
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/web/internal/ruleform"
	"github.com/weir-limiter/weir/web/internal/ui"
)

func formatAlertSettings(s model.AlertSettings) url.Values {
	formatPercent := func(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }
	var ruleThresholds []string
	for _, id := range slices.Sorted(maps.Keys(s.RulePercent)) {
		ruleThresholds = append(ruleThresholds, id+"="+formatPercent(s.RulePercent[id]))
	}
	return url.Values{
		"webhook": {s.Webhook}, "refused_percent": {formatPercent(s.RefusedPercent)}, "rule_percent": {strings.Join(ruleThresholds, "; ")},
		"min_checks": {formatInt(s.MinChecks)}, "quota_percent": {formatPercent(s.QuotaPercent)}, "for_seconds": {formatInt(s.ForSeconds)},
		"revision": {formatInt(s.Revision)}, "shedding": {strconv.FormatBool(s.Shedding)}, "workers": {strconv.FormatBool(s.Workers)},
	}
}

func parseAlertSettings(form url.Values) (model.AlertSettings, error) {
	var fieldErrors rule.FieldErrors
	parsePercent := func(field, text string) float64 {
		n, err := strconv.ParseFloat(strings.Trim(text, " %"), 64)
		if err != nil || !(n >= 0 && n <= 100) {
			fieldErrors = append(fieldErrors, rule.FieldError{Field: field, Problem: "expected a percentage from 0 to 100"})
		}
		return n
	}
	parseCount := func(field string) int64 {
		n, err := ruleform.ParseCount(form.Get(field))
		if err != nil {
			fieldErrors = append(fieldErrors, rule.FieldError{Field: field, Problem: err.Error()})
		}
		return n
	}
	s := model.AlertSettings{
		Webhook: strings.TrimSpace(form.Get("webhook")), Shedding: form.Get("shedding") == "true", Workers: form.Get("workers") == "true",
		RefusedPercent: parsePercent("refused_percent", form.Get("refused_percent")), QuotaPercent: parsePercent("quota_percent", form.Get("quota_percent")),
		MinChecks: parseCount("min_checks"), ForSeconds: int(parseCount("for_seconds")), RulePercent: map[string]float64{},
	}
	for entry := range strings.SplitSeq(form.Get("rule_percent"), ";") {
		if id, text, hasValue := strings.Cut(entry, "="); hasValue {
			s.RulePercent[strings.TrimSpace(id)] = parsePercent("rule_percent", text)
		} else if strings.TrimSpace(entry) != "" {
			return s, newFieldError("rule_percent", "write rule=percent, with semicolons between: login=80; search=5")
		}
	}
	if fieldErrors != nil {
		return s, fieldErrors
	}
	return s, nil
}

func (c *console) saveAlerts(r request) (view, error) {
	r.acceptOverwrite("over", "revision")
	settings, err := parseAlertSettings(r.PostForm)
	if err == nil {
		settings.Revision = r.parseIntParam("revision")
		err = c.service.SetAlertSettings(r.Context(), r.principal, settings)
	}
	if err != nil {
		return r.redisplayForm(err, c.showAlerts)
	}
	if r.Form.Get("do") != "test" {
		return redirectTo(alertsSection.url, "Saved the settings.")
	}
	testErr := c.service.TestWebhook(r.Context(), r.principal)
	if testErr == nil {
		return redirectTo(alertsSection.url, "Saved the settings, and the webhook accepted a test message.")
	}
	v, err := c.showAlerts(r, ui.Form{Errors: toFieldErrors(testErr), ErrorHeadline: "The test message failed."})
	v.notice = "Saved the settings."
	v.status = toHTTPError(testErr).status
	return v, err
}
