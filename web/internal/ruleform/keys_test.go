package ruleform

import (
	"strings"
	"testing"

	"github.com/weir-limiter/weir/rule"
)

func TestRedactKeys_CoversEveryField(t *testing.T) {
	secret := rule.NewSecret()
	keyed := rule.Match{"key": {"sk_live==", ""}, "tier": {"free"}}
	original := rule.Rule{
		ID: "keyed", Scope: rule.ScopeGlobal, Purpose: rule.Capacity, Limit: 10, Window: "1s", Match: keyed,
		Except: rule.Matches{{"key": {"sk_other"}}}, Costs: []rule.Cost{{Match: keyed, Cost: 2}},
		Priorities: []rule.Ranking{{Match: keyed, Priority: rule.Low}},
		Share:      &rule.Share{By: "key", Weights: map[string]float64{"sk_heavy": 2}},
	}
	f := FromRule(original)
	f.RedactKeys(secret.Fingerprint)
	if strings.Contains(f.Encode(), "sk_") {
		t.Errorf("form = %v, expected no plaintext key", f)
	}
	parsed, _ := f.ParseRule()
	actual, actualErr := parsed.Normalize(&secret)
	expected, expectedErr := original.Normalize(&secret)
	if actualErr != nil || expectedErr != nil || !actual.Equal(expected) {
		t.Errorf("redacted rule = %+v (%v), expected %+v (%v)", actual, actualErr, expected, expectedErr)
	}
}
