package web

import (
	"maps"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/web/internal/ui"
)

var enabledOptions = []ui.Option{{Value: "true", Label: "alert"}, {Value: "false", Label: "don't alert"}}

// alertsView is the view model of the Alerts page.
type alertsView struct {
	alerts []model.Alert
	pages  pagination
	form   ui.Form
	stored model.AlertSettings
}

func (c *console) showAlerts(r request, form ui.Form) (view, error) {
	offset := int(r.parseIntParam("offset"))
	alerts, err := r.wholeFleet.ListAlerts(r.Context(), pageSize+1, offset)
	if err != nil {
		return view{}, err
	}
	stored, err := c.service.GetAlertSettings(r.Context(), r.principal)
	if err != nil {
		return view{}, err
	}
	if len(form.Values) == 0 {
		form.Values = formatAlertSettings(stored)
	}
	body := alertsPage(r, alertsView{
		alerts: alerts[:min(len(alerts), pageSize)],
		pages:  r.newPagination(offset, len(alerts) > pageSize),
		form:   form,
		stored: stored,
	})
	return view{title: "Alerts", section: alertsSection, refreshInterval: 5 * feedInterval, body: body}, nil
}

// hasConflict reports whether the settings were changed after the form was first rendered.
func (v alertsView) hasConflict() bool {
	revision := v.form.Values.Get("revision")
	return revision != "" && revision != formatInt(v.stored.Revision)
}

// diffSettings returns what saving the form would change in the stored settings.
func (v alertsView) diffSettings() []rule.Change {
	stored := formatAlertSettings(v.stored)
	stored.Del("revision")
	var change rule.Change
	for _, field := range slices.Sorted(maps.Keys(stored)) {
		if submitted := v.form.Values.Get(field); submitted != stored.Get(field) {
			change.Fields = append(change.Fields, rule.FieldChange{Field: field, Before: stored.Get(field), After: submitted})
		}
	}
	return []rule.Change{change}
}

// buildAlertsMetric returns no error, because the overview must render during a database outage.
func (c *console) buildAlertsMetric(r request) ui.Metric {
	unknown := ui.Metric{Value: "Unknown", Note: "the database is unreachable", State: ui.Warn}
	if c.service.IsDatabaseDown() {
		return unknown
	}
	alerts, err := r.wholeFleet.ListAlerts(r.Context(), pageSize+1, 0)
	if err != nil {
		return unknown
	}
	var subjects []string
	for _, alert := range alerts {
		if alert.Resolved.IsZero() {
			subjects = append(subjects, alert.Subject)
		}
	}
	count := ui.FormatCount(len(subjects))
	switch {
	case len(subjects) == 0:
		return ui.Metric{Value: "OK", Note: "none is firing", State: ui.Good}
	case len(subjects) > pageSize:
		count = ui.FormatCount(pageSize) + "+"
	}
	return ui.Metric{Value: count + " firing", Note: truncateText(strings.Join(subjects, ", ")), State: ui.Warn}
}

// buildAlertURL returns the page on which to investigate alert.
func buildAlertURL(alert model.Alert) string {
	switch alert.Kind {
	case model.AlertRefusals, model.AlertShedding, model.AlertQuota:
		id, _, _ := strings.Cut(alert.Subject, " / ")
		return buildRuleURL(id)
	}
	return workersSection.url
}
