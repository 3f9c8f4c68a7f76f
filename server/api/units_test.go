package api_test

import (
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/server/servertest"
	"github.com/weir-limiter/weir/store"
	"github.com/weir-limiter/weir/store/storetest"
)

func TestGetUsage_ShowsUnitsAndSplitsByAttributes(t *testing.T) {
	storetest.ForEachEngine(t, func(t *testing.T, open func() *store.Store) {
		s := servertest.StartOn(t, open(), nil)
		client := s.NewClient(t, servertest.AdminToken)
		client.Expect(201, "PUT /rules/requests", `{"scope":"tenant","limit":10,"window":"1h"}`)
		client.Expect(201, "PUT /rules/tokens", `{"scope":"tenant","per":["tenant","model"],"unit":"tokens","limit":9000,"window":"1h"}`)
		worker := s.ConnectWorker(t, servertest.WorkerToken)
		for model, amount := range map[string]int64{"large": 500, "small": 70} {
			request := limiter.Request{Tenant: "acme", Attributes: []limiter.Attribute{{Name: "model", Value: model}}, WantTicket: true}
			request.Units = limiter.Units{{Name: "tokens", Amount: 100}}
			decision, err := worker.Check(t.Context(), request)
			testenv.RequireNoError(t, err)
			_, err = worker.Settle(t.Context(), limiter.Settlement{Ticket: decision.Ticket, Units: limiter.Units{{Name: "tokens", Amount: amount}}})
			testenv.RequireNoError(t, err)
		}
		const expectedTotals = `"totals":[{"rule":"requests","cost":2},{"rule":"tokens","cost":570,"unit":"tokens"}]`
		testenv.WaitUntil(t, "the settled usage arrives", func() bool {
			return strings.Contains(client.Expect(200, "GET /usage?split=true", "").Body, expectedTotals)
		})
		client.Expect(200, "GET /usage?by=total", "").ExpectContains(`"rule":"tokens","region":"default","cost":570,"unit":"tokens"}`)
		client.Expect(200, "GET /usage", "").ExpectAbsent("model=")
		const expectedCSV = "tenant,rule,region,attributes,unit,cost\r\n" +
			`"acme","requests","default","","",2` + "\r\n" +
			`"acme","tokens","default","model=large","tokens",500` + "\r\n" +
			`"acme","tokens","default","model=small","tokens",70` + "\r\n"
		if actual := client.Expect(200, "GET /usage?by=total&split=true&format=csv", "").Body; actual != expectedCSV {
			t.Errorf("CSV = %q, expected %q", actual, expectedCSV)
		}
		client.Expect(200, "POST /explain", `{"tenant":"acme","attributes":{"model":"large"},"units":{"tokens":9001}}`).ExpectContains(`"never_fits"`)
	})
}
