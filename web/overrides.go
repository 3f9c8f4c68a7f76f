package web

import (
	"cmp"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
	"github.com/weir-limiter/weir/web/internal/ruleform"
	"github.com/weir-limiter/weir/web/internal/ui"
)

// The values of the "expires" field that are not durations.
const (
	noExpiry        = "never"
	unchangedExpiry = "unchanged"
)

// seenRevisionField holds the revision at which an override form was rendered.
const seenRevisionField = "seen"

var overrideExpiryOptions = []ui.Option{
	{Value: "1h", Label: "in an hour"}, {Value: "15m", Label: "in 15 minutes"}, {Value: "1d", Label: "in a day"},
	{Value: "7d", Label: "in a week"}, {Value: "30d", Label: "in 30 days"}, {Value: noExpiry, Label: "never"},
}

// overrideRow is a row of the override list.
type overrideRow struct {
	rule.Override
	// hiddenBy is the match of an earlier override that takes all of this one's requests, or nil.
	hiddenBy rule.Match
	warning  string
}

// overridesTab is the view model of a rule's Overrides tab.
type overridesTab struct {
	rows  []overrideRow
	pages pagination
	form  ui.Form
	// edited is the override that form edits. If it is nil, form adds an override.
	edited *store.Override
}

func (c *console) showOverrides(r request, form ui.Form) (view, error) {
	stored, err := c.loadRule(r)
	if err != nil {
		return view{}, err
	}
	search := c.service.ParseRuleSearch(r.Form.Get("q"))
	var indexes []int
	for i, override := range stored.GetOverrideList().All() {
		if search.MatchesOverride(override) {
			indexes = append(indexes, i)
		}
	}
	tab := overridesTab{form: form}
	indexes, tab.pages = paginate(r, indexes)
	tab.rows = buildOverrideRows(&stored.Rule, indexes)
	if edited, exists := stored.snapshot.Override(stored.ID, r.Form.Get("edit")); exists {
		tab.edited = &edited
		if form.Values == nil {
			tab.form.Values = formatOverride(edited.Override)
		}
	}
	body := overridesPage(r, stored, tab)
	return view{title: "Overrides of " + stored.ID, section: rulesSection, refreshInterval: configRefreshInterval, body: body}, nil
}

// buildOverrideRows returns the rows of the overrides at indexes, which ascend.
func buildOverrideRows(r *rule.Rule, indexes []int) []overrideRow {
	rows := make([]overrideRow, len(indexes))
	for i, hidingMatch := range findHidingMatches(r, indexes, time.Now()) {
		override := r.GetOverride(indexes[i])
		rows[i] = overrideRow{Override: override, warning: findOverrideWarning(*r, override), hiddenBy: hidingMatch}
	}
	return rows
}

// findOverrideWarning returns the warnings, such as a misspelled attribute, that override causes in r.
func findOverrideWarning(r rule.Rule, override rule.Override) string {
	r.Overrides = []rule.Override{override}
	return ui.Form{Errors: rule.CollectWarnings([]rule.Rule{r})}.FindError("rules[0].overrides")
}

func formatOverride(override rule.Override) url.Values {
	values := url.Values{"limit": {formatInt(override.Limit)}, "reason": {override.Reason}}
	if override.Burst > 0 {
		values.Set("burst", formatInt(override.Burst))
	}
	return values
}

// submitOverride adds, edits or removes one override. It conflicts only with a later write of the same override.
func (c *console) submitOverride(r request) (view, error) {
	options := server.WriteOptions{OverrideSeenAt: r.parseIntParam(seenRevisionField)}
	var v view
	var err error
	switch {
	case r.Form.Has("remove"):
		v, err = c.removeOverride(r, options)
	case r.Form.Has("edit"):
		v, err = c.editOverride(r, options)
	default:
		v, err = c.addOverride(r, options)
	}
	if err == nil {
		return v, nil
	}
	if errors.Is(err, model.ErrStale) {
		r.PostForm.Del(seenRevisionField) // The response displays the conflicting override, so a retry is deliberate.
	}
	return r.redisplayForm(err, c.showOverrides)
}

func (c *console) removeOverride(r request, options server.WriteOptions) (view, error) {
	if _, err := c.service.DeleteOverride(r.Context(), r.principal, r.ruleID(), r.Form.Get("remove"), options); err != nil {
		return view{}, err
	}
	return redirectTo(buildOverridesURL(r.ruleID()), "Removed the override.")
}

func (c *console) addOverride(r request, options server.WriteOptions) (view, error) {
	r.PostForm.Set("match", ruleform.Fingerprinter(c.service.Fingerprint).RedactMatch(r.PostForm.Get("match")))
	override, err := parseOverride(r.PostForm)
	if err != nil {
		return view{}, err
	}
	written, result, err := c.service.PutOverride(r.Context(), r.principal, r.ruleID(), override, options)
	if err != nil {
		return view{}, err
	}
	return reportWrittenOverride(r, written, result), nil
}

func (c *console) editOverride(r request, options server.WriteOptions) (view, error) {
	change, err := parseOverrideChange(r.PostForm)
	if err != nil {
		return view{}, err
	}
	written, result, err := c.service.UpdateOverride(r.Context(), r.principal, r.ruleID(), r.Form.Get("edit"), change, options)
	if err != nil {
		return view{}, err
	}
	return reportWrittenOverride(r, written, result), nil
}

// reportWrittenOverride redirects to the form's page, with a warning if written lifted a block or cannot take effect.
func reportWrittenOverride(r request, written store.Override, result server.WriteResult) view {
	action := "Set a limit of " + ui.FormatCount(written.Limit) + " for "
	if written.Limit == 0 {
		action = "Blocked "
	}
	v := view{
		redirectURL: sanitizeRedirectURL(cmp.Or(r.Form.Get("back"), buildOverridesURL(r.ruleID()))),
		notice:      action + formatShortMatch(written.Match) + " under " + r.ruleID() + ".",
	}
	if stored, exists := result.Rules.Override(r.ruleID(), written.ID); exists {
		updated, _ := result.Rules.Rule(r.ruleID())
		row := buildOverrideRows(&updated, []int{stored.Index})[0]
		v.warning = truncateText(row.warning)
		if row.hiddenBy != nil {
			v.warning = "It has no effect while the earlier override for " + formatShortMatch(row.hiddenBy) + " applies."
		}
	}
	if result.LiftedBlock {
		v.warning = strings.TrimSpace("This lifted the block of " + formatShortMatch(written.Match) + ". " + v.warning)
	}
	return v
}

func formatShortMatch(match rule.Match) string { return truncateText(ruleform.FormatMatch(match)) }

func parseOverride(values url.Values) (override rule.Override, err error) {
	if override.Match, err = ruleform.ParseMatch(values.Get("match")); err != nil {
		return override, newFieldError("match", err.Error())
	}
	if len(override.Match) == 0 {
		return override, newFieldError("match", "enter a match, such as tenant=acme")
	}
	if values.Get("do") != "block" {
		if override.Limit, err = parseCountField(values.Get("limit"), "limit"); err != nil {
			return override, err
		}
	}
	override.Reason = strings.TrimSpace(values.Get("reason"))
	override.Expires, err = parseExpiry(values.Get("expires"))
	return override, err
}

func parseOverrideChange(values url.Values) (model.OverrideChange, error) {
	limit, err := parseCountField(values.Get("limit"), "limit")
	if err != nil {
		return model.OverrideChange{}, err
	}
	burst, err := parseCountField(cmp.Or(strings.TrimSpace(values.Get("burst")), "0"), "burst")
	if err != nil {
		return model.OverrideChange{}, err
	}
	if limit == 0 {
		burst = 0 // A block has no burst.
	}
	change := model.OverrideChange{Limit: &limit, Burst: &burst, Reason: new(ruleform.NormalizeNewlines(values.Get("reason")))}
	switch lifetime := values.Get("expires"); lifetime {
	case unchangedExpiry:
	case noExpiry:
		change.NeverExpires = true
	default:
		change.Expires = new(time.Time)
		*change.Expires, err = parseExpiry(lifetime)
	}
	return change, err
}

// parseExpiry returns the time at which lifetime ends, or the zero time for noExpiry.
func parseExpiry(lifetime string) (time.Time, error) {
	if lifetime == noExpiry {
		return time.Time{}, nil
	}
	window, err := rule.ParseWindow(lifetime)
	if err != nil {
		return time.Time{}, newFieldError("expires", err.Error())
	}
	return time.Now().Add(window.Length()).Truncate(time.Second), nil
}

func buildEditExpiryOptions(expiresAt time.Time) []ui.Option {
	label := "unchanged: never"
	if !expiresAt.IsZero() {
		label = "unchanged: " + ui.FormatTimestamp(expiresAt)
	}
	return append([]ui.Option{{Value: unchangedExpiry, Label: label}}, overrideExpiryOptions...)
}

func buildBlockPrompt(r rule.Rule) string {
	prompt := "Refuse all their requests that " + r.ID + " applies to, for the time chosen under Expires?"
	switch {
	case r.Action == rule.Shadow || r.Action == rule.Off:
		return r.ID + " is not enforced, so this refuses nobody until it is. Add the block?"
	case r.Purpose == rule.Capacity:
		return prompt + " Critical requests are still admitted: a capacity rule never refuses them."
	}
	return prompt
}
