package model

import (
	"net/url"
	"time"
)

// The values of [Alert.Kind].
const (
	AlertRefusals = "refusals"
	AlertShedding = "shedding"
	AlertDegraded = "degraded"
	AlertLagging  = "lagging"
	AlertQuota    = "quota"
)

// Alert is one firing of a condition.
type Alert struct {
	Kind string `json:"kind"`
	// Subject is a rule id or a region. For a quota it is the rule id and the values that the rule counts
	// by, joined by " / ".
	Subject string    `json:"subject"`
	Message string    `json:"message"`
	Fired   time.Time `json:"fired"`
	// Resolved is zero while the alert is firing.
	Resolved time.Time `json:"resolved,omitzero"`
	// Delivered is set once the webhook has accepted every notification so far.
	Delivered bool `json:"delivered"`
	// DeliveryError is why the last attempt to notify the webhook failed.
	DeliveryError string `json:"delivery_error,omitempty"`
}

// AlertSettings configures alert conditions and their webhook. A percentage of zero disables its alert.
type AlertSettings struct {
	// Revision starts at 1 and increases with each change. A write with another revision is stale, unless it is zero.
	Revision int64 `json:"revision"`
	// Webhook receives Slack's message format. Its path is a secret: see [RedactWebhook].
	Webhook string `json:"webhook"`
	// RefusedPercent is the percentage of refusals at which a rule's alert fires. RulePercent overrides it by rule id.
	RefusedPercent float64            `json:"refused_percent"`
	RulePercent    map[string]float64 `json:"rule_percent,omitempty"`
	// MinChecks is the number of checks that a rule needs within ForSeconds for its refusals to fire an alert.
	MinChecks int64 `json:"min_checks"`
	// QuotaPercent is the usage at which a quota alert fires.
	QuotaPercent float64 `json:"quota_percent"`
	Shedding     bool    `json:"shedding"`
	// Workers enables the alerts for degraded and lagging workers.
	Workers bool `json:"workers"`
	// ForSeconds is how long a condition must hold before its alert fires, and be absent before it resolves.
	ForSeconds int `json:"for_seconds"`
	// Warnings lists settings that have no effect, such as a threshold for an unknown rule. Writes ignore it.
	Warnings []string `json:"warnings,omitempty" readOnly:"true"`
}

// DefaultAlertSettings returns the settings that apply until others are saved.
func DefaultAlertSettings() AlertSettings {
	return AlertSettings{Revision: 1, RefusedPercent: 25, MinChecks: 50, QuotaPercent: 90, Shedding: true, Workers: true, ForSeconds: 30}
}

// RedactWebhook returns the scheme and host of a webhook URL. Saving the redacted form keeps the webhook unchanged.
func RedactWebhook(webhook string) string {
	parsed, err := url.Parse(webhook)
	if err != nil || parsed.Host == "" {
		return ""
	}
	return parsed.Scheme + "://" + parsed.Host + "/…"
}
