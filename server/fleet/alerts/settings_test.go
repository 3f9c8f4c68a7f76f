package alerts

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/fleet/ruleset"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
	"github.com/weir-limiter/weir/store/storetest"
)

const defaultWebhook = "https://hooks.example.com/default-secret"

func newTestSettings(db *store.Store) *Settings {
	rules := &ruleset.Publisher{}
	rules.Publish(rule.Set{Rules: []rule.Rule{{ID: "login"}}})
	return NewSettings(db, rules, defaultWebhook)
}

func openTestSettings(t *testing.T) *Settings {
	return newTestSettings(storetest.Open(t, storetest.NewSQLitePath(t)))
}

// editSettings reads the settings as an operator does, applies edit, and saves them.
func editSettings(t *testing.T, s *Settings, edit func(*model.AlertSettings)) (changes []string) {
	t.Helper()
	settings, err := s.Get(t.Context())
	testenv.RequireNoError(t, err)
	edit(&settings)
	changes, err = s.Set(t.Context(), settings)
	testenv.RequireNoError(t, err)
	return changes
}

func TestSettings_WebhookIsKeptReplacedAndCleared(t *testing.T) {
	s := openTestSettings(t)
	const redacted, replacement = "https://hooks.example.com/…", "https://hooks.example.com/new-secret"
	for i, step := range []struct{ saved, expected string }{
		{redacted, defaultWebhook}, {"", ""}, {"", ""}, {replacement, replacement}, {redacted, replacement}, {"", ""},
	} {
		changes := editSettings(t, s, func(settings *model.AlertSettings) {
			settings.Webhook = step.saved
			settings.MinChecks++
		})
		effective, err := s.getEffective(t.Context())
		if err != nil || effective.Webhook != step.expected || strings.Contains(strings.Join(changes, ""), "secret") {
			t.Errorf("step %d: webhook = %q, changes = %q, error = %v, expected %q and no secret", i, effective.Webhook, changes, err, step.expected)
		}
	}
}

func TestSettings_RejectsStaleRevision(t *testing.T) {
	storetest.ForEachEngine(t, func(t *testing.T, open func() *store.Store) {
		s := newTestSettings(open())
		stale, err := s.Get(t.Context())
		testenv.RequireNoError(t, err)
		editSettings(t, s, func(settings *model.AlertSettings) { settings.QuotaPercent = 75 })
		stale.MinChecks = 1
		if _, err := s.Set(t.Context(), stale); !errors.Is(err, model.ErrStale) {
			t.Errorf("error = %v, expected %v", err, model.ErrStale)
		}
		if swapped, err := s.store.SwapAlertSettings(t.Context(), "", "{}"); swapped || err != nil {
			t.Errorf("a concurrent write swapped = %t, %v, expected false", swapped, err)
		}
		if actual, _ := s.Get(t.Context()); actual.QuotaPercent != 75 || actual.Revision != 2 {
			t.Errorf("settings = %+v, expected QuotaPercent 75 at revision 2", actual)
		}
	})
}

func TestSettings_DescribesChangesAndWarnsOfUnknownRule(t *testing.T) {
	s := openTestSettings(t)
	changes := editSettings(t, s, func(settings *model.AlertSettings) {
		settings.Shedding = false
		settings.RulePercent = map[string]float64{"login": 80, "lgoin": 5}
	})
	if expected := []string{"shedding: true → false", "rule_percent.lgoin: unset → 5", "rule_percent.login: unset → 80"}; !slices.Equal(changes, expected) {
		t.Errorf("changes = %q, expected %q", changes, expected)
	}
	if settings, _ := s.Get(t.Context()); len(settings.Warnings) != 1 || !strings.Contains(settings.Warnings[0], `"lgoin"`) {
		t.Errorf("Warnings = %q, expected one for lgoin", settings.Warnings)
	}
}

func TestSettings_RejectsInvalidFields(t *testing.T) {
	s := openTestSettings(t)
	for field, settings := range map[string]model.AlertSettings{
		"webhook": {Webhook: "hooks.example.com/x"}, "refused_percent": {RefusedPercent: 101}, "quota_percent": {QuotaPercent: 10},
		"for_seconds": {ForSeconds: 3600}, "rule_percent.a": {RulePercent: map[string]float64{"a": -1}},
	} {
		if _, err := s.Set(t.Context(), settings); err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("error = %v, expected one that names %s", err, field)
		}
	}
}
