package alerts

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/fleet/ruleset"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

const (
	settingsVersion = 1
	maxWebhookBytes = 2048
	// maxRuleThresholds is the maximum number of rules.
	maxRuleThresholds = 10_000
	// minQuotaPercent is the usage from which workers report a quota counter.
	minQuotaPercent = 50
	// maxForSeconds is the live range, which is all that conditions can look back on.
	maxForSeconds = 300
)

var errStaleSettings = fmt.Errorf("%w: the alert settings have changed: read them again, and redo your change", model.ErrStale)

// storedSettings is the stored form of the settings. An empty Webhook selects the server's default webhook,
// unless DefaultWebhookDisabled is set.
type storedSettings struct {
	Version int `json:"version"`
	model.AlertSettings
	DefaultWebhookDisabled bool `json:"default_webhook_disabled,omitempty"`
}

// Settings reads and writes the alert settings that all servers share. It is safe for concurrent use.
type Settings struct {
	store          *store.Store
	rules          *ruleset.Publisher
	defaultWebhook string
}

// NewSettings returns settings in which defaultWebhook applies until it is replaced or cleared.
func NewSettings(db *store.Store, rules *ruleset.Publisher, defaultWebhook string) *Settings {
	return &Settings{store: db, rules: rules, defaultWebhook: defaultWebhook}
}

func (s *Settings) readStored(ctx context.Context) (stored storedSettings, body string, err error) {
	stored.AlertSettings = model.DefaultAlertSettings()
	body, err = s.store.GetAlertSettings(ctx)
	if err == nil && body != "" {
		err = json.Unmarshal([]byte(body), &stored)
	}
	return stored, body, err
}

func (s *Settings) applyDefaultWebhook(stored storedSettings) model.AlertSettings {
	if stored.Webhook == "" && !stored.DefaultWebhookDisabled {
		stored.Webhook = s.defaultWebhook
	}
	return stored.AlertSettings
}

// getEffective returns the settings with the complete webhook URL.
func (s *Settings) getEffective(ctx context.Context) (model.AlertSettings, error) {
	stored, _, err := s.readStored(ctx)
	return s.applyDefaultWebhook(stored), err
}

// Get returns the settings for display: with a redacted webhook, and with warnings.
func (s *Settings) Get(ctx context.Context) (model.AlertSettings, error) {
	settings, err := s.getEffective(ctx)
	settings.Webhook = model.RedactWebhook(settings.Webhook)
	revision := s.rules.Current()
	for _, id := range slices.Sorted(maps.Keys(settings.RulePercent)) {
		if revision.FindRule(id) == nil {
			settings.Warnings = append(settings.Warnings, fmt.Sprintf("rule_percent: no rule has the id %.200q, so its threshold has no effect", id))
		}
	}
	return settings, err
}

// Set replaces the settings, and returns a description of each change that contains no secret. A redacted
// webhook keeps the current one. Its error is a [rule.FieldErrors] or [model.ErrStale] if the input is at fault.
func (s *Settings) Set(ctx context.Context, settings model.AlertSettings) (changes []string, err error) {
	stored, body, err := s.readStored(ctx)
	if err != nil {
		return nil, err
	}
	if settings.Revision != 0 && settings.Revision != stored.Revision {
		return nil, errStaleSettings
	}
	before := s.applyDefaultWebhook(stored)
	next := storedSettings{Version: settingsVersion, AlertSettings: settings, DefaultWebhookDisabled: stored.DefaultWebhookDisabled}
	next.Revision = stored.Revision + 1
	next.Warnings = nil
	next.Webhook = strings.TrimSpace(settings.Webhook)
	switch next.Webhook {
	case model.RedactWebhook(before.Webhook):
		next.Webhook = stored.Webhook
	case "":
		next.DefaultWebhookDisabled = true
	}
	if err := validateSettings(next.AlertSettings); err != nil {
		return nil, err
	}
	changes = describeChanges(before, s.applyDefaultWebhook(next))
	if len(changes) == 0 {
		return nil, nil
	}
	nextBody, err := json.Marshal(next)
	if err != nil {
		return nil, err
	}
	swapped, err := s.store.SwapAlertSettings(ctx, body, string(nextBody))
	if err == nil && !swapped {
		err = errStaleSettings
	}
	return changes, err
}

// TestWebhook sends a test notification. If the webhook is unset or rejects it, the error is a [rule.FieldErrors].
func (s *Settings) TestWebhook(ctx context.Context) error {
	settings, err := s.getEffective(ctx)
	if err != nil {
		return err
	}
	if settings.Webhook == "" {
		return rule.FieldErrorf("webhook", "is not set: save one first")
	}
	if err := postNotification(ctx, settings.Webhook, notification{Text: "Weir can send alerts here.", Status: "test"}); err != nil {
		return rule.FieldErrorf("webhook", "%v", err)
	}
	return nil
}

func describeChanges(before, after model.AlertSettings) (changes []string) {
	describe := func(field string, from, to any) {
		if from != to {
			changes = append(changes, fmt.Sprintf("%s: %v → %v", field, from, to))
		}
	}
	if before.Webhook != after.Webhook {
		changes = append(changes, fmt.Sprintf("webhook: %q → %q", model.RedactWebhook(before.Webhook), model.RedactWebhook(after.Webhook)))
	}
	describe("refused_percent", before.RefusedPercent, after.RefusedPercent)
	describe("min_checks", before.MinChecks, after.MinChecks)
	describe("quota_percent", before.QuotaPercent, after.QuotaPercent)
	describe("shedding", before.Shedding, after.Shedding)
	describe("workers", before.Workers, after.Workers)
	describe("for_seconds", before.ForSeconds, after.ForSeconds)
	getThreshold := func(settings model.AlertSettings, id string) any {
		if percent, exists := settings.RulePercent[id]; exists {
			return percent
		}
		return "unset"
	}
	ids := slices.AppendSeq(slices.Collect(maps.Keys(before.RulePercent)), maps.Keys(after.RulePercent))
	slices.Sort(ids)
	for _, id := range slices.Compact(ids) {
		describe(fmt.Sprintf("rule_percent.%.200s", id), getThreshold(before, id), getThreshold(after, id))
	}
	return changes
}

// ValidateWebhook returns an error, which does not quote address, unless address is empty or a usable URL.
func ValidateWebhook(address string) error {
	parsed, err := url.Parse(address)
	isComplete := err == nil && parsed.Host != "" && (parsed.Scheme == "https" || parsed.Scheme == "http") && !strings.HasSuffix(address, "…")
	if address != "" && (!isComplete || len(address) > maxWebhookBytes) {
		return fmt.Errorf("must be a complete https:// or http:// URL of at most %d bytes, or empty", maxWebhookBytes)
	}
	return nil
}

func validateSettings(s model.AlertSettings) error {
	var fieldErrors rule.FieldErrors
	require := func(condition bool, field, message string) {
		if !condition {
			fieldErrors = append(fieldErrors, rule.FieldError{Field: field, Problem: message})
		}
	}
	if err := ValidateWebhook(s.Webhook); err != nil {
		require(false, "webhook", err.Error())
	}
	const percentMessage = "must be a percentage up to 100, or 0 for no alert"
	require(s.RefusedPercent >= 0 && s.RefusedPercent <= 100, "refused_percent", percentMessage)
	for id, percent := range s.RulePercent {
		require(percent >= 0 && percent <= 100, "rule_percent."+id, percentMessage)
	}
	require(len(s.RulePercent) <= maxRuleThresholds, "rule_percent", fmt.Sprintf("may name at most %d rules", maxRuleThresholds))
	require(s.MinChecks >= 0, "min_checks", "must not be negative")
	require(s.QuotaPercent == 0 || s.QuotaPercent >= minQuotaPercent && s.QuotaPercent <= 100,
		"quota_percent", fmt.Sprintf("must be from %d to 100, or 0 for no alert", minQuotaPercent))
	require(s.ForSeconds >= 0 && s.ForSeconds <= maxForSeconds, "for_seconds", fmt.Sprintf("must be from 0 to %d", maxForSeconds))
	if fieldErrors != nil {
		return fieldErrors
	}
	return nil
}
