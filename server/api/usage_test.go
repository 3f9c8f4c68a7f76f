package api_test

import (
	"fmt"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/server/servertest"
	"github.com/weir-limiter/weir/store"
	"github.com/weir-limiter/weir/store/storetest"
)

func TestGetUsage_SearchTotalsAndCSV(t *testing.T) {
	storetest.ForEachEngine(t, func(t *testing.T, open func() *store.Store) {
		s := servertest.StartOn(t, open(), nil)
		client := s.NewClient(t, servertest.AdminToken)
		// Three hours of each tenant and rule, from 1970-01-01T01:00:00Z.
		for _, row := range []string{`'Acme-EU', 'a', 'eu', 1`, `'acme-us', 'a', 'us', 10`, `'acme-us', 'b', 'us', 100`, `'café', 'a', 'eu', 1000`} {
			insertSeries(t, s.Store, 3, `INSERT INTO fleet_usage (step, hour, tenant, rule_id, region, cost) SELECT 3600, i * 3600, `+row+` FROM n`)
		}
		const route = "GET /usage?from=1970-01-01&to=1970-01-01T12:00:00Z"
		client.Expect(200, route+"&q=+ACME+&limit=1", "").ExpectContains(`"more":true,"totals":[{"rule":"a","cost":33},{"rule":"b","cost":300}]`)
		client.Expect(200, route+"&tenant=acme", "").ExpectContains(`"usage":[]`)
		client.Expect(200, route+"&q=%25", "").ExpectContains(`"usage":[]`)

		for query, expected := range map[string]string{
			"&by=total":          "tenant,rule,region,cost\r\n\"café\",\"a\",\"eu\",3000\r\n",
			"&by=total&bom=true": "\uFEFFtenant,rule,region,cost\r\n\"café\",\"a\",\"eu\",3000\r\n",
			"&by=day":            "hour,tenant,rule,region,cost\r\n1970-01-01T00:00:00Z,\"café\",\"a\",\"eu\",3000\r\n",
		} {
			if actual := client.Expect(200, route+"&format=csv&q=caf"+query, "").Body; actual != expected {
				t.Errorf("%s: CSV = %q, expected %q", query, actual, expected)
			}
		}
		client.Expect(422, "GET /usage?format=csv&from=1970-01-02&to=1970-01-01", "")

		view, err := s.Fleet(auth.Operator)
		testenv.RequireNoError(t, err)
		firstHour := servertest.Decode[model.UsagePage](client.Expect(200, route, "")).Usage[0].Hour
		page, err := view.GetUsage(t.Context(), model.UsageQuery{From: firstHour, To: firstHour.Add(2 * model.Hour), Rule: "a", SumTenants: true})
		testenv.RequireNoError(t, err)
		expected := []model.Usage{{Hour: firstHour, Rule: "a", Cost: 1011}, {Hour: firstHour.Add(model.Hour), Rule: "a", Cost: 1011}}
		if fmt.Sprint(page.Usage) != fmt.Sprint(expected) {
			t.Errorf("rows summed over tenants = %v, expected %v", page.Usage, expected)
		}
	})
}
