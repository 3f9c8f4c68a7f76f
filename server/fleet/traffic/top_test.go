package traffic

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/server/model"
)

var testMinute = time.Unix(1798761600, 0)

// newRefusal returns a sample whose endpoint names its rule.
func newRefusal(second int, tenant, ruleID string, weight float64) *protocol.Sample {
	return &protocol.Sample{
		At: testMinute.Add(time.Duration(second) * time.Second), Rule: ruleID, Outcome: "limit", Weight: weight,
		Request: limiter.Request{Tenant: tenant, Endpoint: "/" + ruleID},
	}
}

func buildTable(samples ...*protocol.Sample) *topTable {
	tops := topsByMinute{}
	for _, sample := range samples {
		tops.addSample(sample)
	}
	return tops[testMinute.Unix()][protocol.AllDecisions]
}

func storeSamples(t *testing.T, stored string, samples ...*protocol.Sample) string {
	merged, err := mergeStoredTable(stored, []*topTable{buildTable(samples...)})
	testenv.RequireNoError(t, err)
	return merged
}

func expectTopTenant(t *testing.T, name string, table *topTable, expected ...model.RuleRefusals) {
	t.Helper()
	total := &topTable{}
	total.merge(table)
	actual := total.Lists[tenantList].listHeavyHitters(1)[0]
	if !reflect.DeepEqual(actual.Rules, expected) || actual.Rule != expected[0].Rule || actual.Request.Endpoint != "/"+expected[0].Rule {
		t.Errorf("%s: top tenant = %+v, expected rules %+v and a request of the first", name, actual, expected)
	}
}

func TestTopTable_CreditsEachRuleWithItsRefusals(t *testing.T) {
	many := newRefusal(1, "acme", "search", 1331)
	one := newRefusal(2, "acme", "login", 1)
	expected := []model.RuleRefusals{{Rule: "search", Refused: 1331}, {Rule: "login", Refused: 1}}
	expectTopTenant(t, "in memory", buildTable(many, one), expected...)
	expectTopTenant(t, "in the other order", buildTable(one, many), expected...)
	expectTopTenant(t, "stored together", decodeTable(storeSamples(t, "", many, one)), expected...)
	expectTopTenant(t, "stored separately", decodeTable(storeSamples(t, storeSamples(t, "", one), many)), expected...)
	expectTopTenant(t, "from second 2", buildTable(many, one).selectSince(testMinute.Unix()+2), expected[1])
}

func TestTopTable_LateHeavyHitterReachesTop(t *testing.T) {
	var earlier []*protocol.Sample
	for i := range 1000 {
		earlier = append(earlier, newRefusal(0, fmt.Sprint(i), "plan", 100))
	}
	stored := storeSamples(t, "", earlier...)
	for range 30 {
		stored = storeSamples(t, stored, newRefusal(0, "late", "plan", 10))
	}
	list := decodeTable(stored).Lists[tenantList]
	if top := list.listHeavyHitters(1)[0]; top.Name != "late" || top.Refused != 300 || len(list.Entries) > storedListCapacity {
		t.Errorf("top of %d entries = %+v, expected late with 300 among at most %d", len(list.Entries), top, storedListCapacity)
	}
}
