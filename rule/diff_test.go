package rule_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/rule"
)

func TestDiff_ListsChangedFields(t *testing.T) {
	formatOverride := func(tenant string, limit int) string {
		return fmt.Sprintf(`{"match":{"tenant":%q},"limit":%d}`, tenant, limit)
	}
	before := []rule.Rule{
		mustNormalize(t, `"id":"same"`), mustNormalize(t, `"id":"gone"`),
		mustNormalize(t, `"id":"edited","burst":3,"overrides":[`+formatOverride("a", 1)+","+formatOverride("b", 1)+"]"),
		mustNormalize(t, `"id":"shuffled","overrides":[`+formatOverride("a", 1)+","+formatOverride("b", 1)+"]"),
	}
	after := []rule.Rule{
		mustNormalize(t, `"id":"same","window":"60s","overrides":[]`), mustNormalize(t, `"limit":0,"id":"new"`),
		mustNormalize(t, `"limit":20,"id":"edited","case_sensitive":true,"overrides":[`+formatOverride("c", 0)+","+formatOverride("b", 2)+"]"),
		mustNormalize(t, `"id":"shuffled","overrides":[`+formatOverride("b", 1)+","+formatOverride("a", 1)+"]"),
	}
	expected := []string{
		"{edited updated [{case_sensitive  true} {limit 10 20} {burst 3 } {overrides[tenant=c]  limit 0} {overrides[tenant=b] limit 1 limit 2} {overrides[tenant=a] limit 1 }]}",
		"{gone deleted [{scope tenant } {limit 10 } {window 1m }]}",
		"{new created [{scope  tenant} {limit  0} {window  1m}]}",
		"{shuffled updated [{overrides  in another order}]}",
	}
	if actual := fmt.Sprint(rule.Diff(before, after)); actual != "["+strings.Join(expected, " ")+"]" {
		t.Errorf("Diff = %s, expected %s", actual, expected)
	}
}

func TestDiff_TruncatesManyOverrides(t *testing.T) {
	before := mustNormalize(t, `"limit":1`)
	after := before
	for i := range 5000 {
		after.Overrides = append(after.Overrides, rule.Override{Match: rule.Match{"tenant": {fmt.Sprint(i)}}})
	}
	fields := rule.Diff([]rule.Rule{before}, []rule.Rule{after})[0].Fields
	if len(fields) != 101 || fields[100].After != "4900 more changed" {
		t.Errorf("%d fields ending in %v, expected 101 ending in 4900 more changed", len(fields), fields[len(fields)-1])
	}
}
