package alerts

import (
	"slices"
	"testing"
	"time"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/fleet/ruleset"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

func TestDebouncer_WaitsForStableCondition(t *testing.T) {
	for kind, expected := range map[string][]int{model.AlertShedding: {55, 180}, model.AlertDegraded: {0, 180}} {
		var d debouncer
		var firing []*store.Alert
		var transitionSeconds []int
		start := time.Now()
		for second := range 300 {
			current := conditions{}
			if second < 20 || second >= 25 && second < 100 || second >= 110 && second < 150 {
				current[alertKey{kind, "subject"}] = "message"
			}
			fired, resolved := d.update(firing, current, 30*time.Second, start.Add(time.Duration(second)*time.Second))
			if len(fired)+len(resolved) > 0 {
				firing = fired
				transitionSeconds = append(transitionSeconds, second)
			}
		}
		if !slices.Equal(transitionSeconds, expected) {
			t.Errorf("%s: transitions at seconds %v, expected %v", kind, transitionSeconds, expected)
		}
	}
}

func TestRuleConditions_ApplyThresholds(t *testing.T) {
	countsByRule := map[string]model.Counts{
		"block": {Refused: 99}, "under": {Allowed: 80, Refused: 20}, "over": {Allowed: 70, Refused: 30},
		"few-checks": {Allowed: 1, Refused: 9}, "disabled": {Allowed: 1, Refused: 99}, "own-threshold": {Allowed: 98, Refused: 2},
		"capacity": {Refused: 99, Shed: 99},
	}
	set := rule.Set{Rules: []rule.Rule{{ID: "block"}}}
	for id := range countsByRule {
		if id != "block" {
			set.Rules = append(set.Rules, rule.Rule{ID: id, Limit: 9})
		}
	}
	var rules ruleset.Publisher
	rules.Publish(set)
	settings := model.DefaultAlertSettings()
	settings.RulePercent = map[string]float64{"disabled": 0, "own-threshold": 1}
	current := conditions{}
	current.addRuleConditions(countsByRule, 30, rules.Current(), &settings)
	var actual []string
	for key := range current {
		actual = append(actual, key.kind+" "+key.subject)
	}
	slices.Sort(actual)
	if expected := []string{"refusals over", "refusals own-threshold", "shedding capacity"}; !slices.Equal(actual, expected) {
		t.Errorf("conditions = %q, expected %q", actual, expected)
	}
}
