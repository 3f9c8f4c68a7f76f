package api_test

import (
	"slices"
	"sync"
	"testing"

	"github.com/weir-limiter/weir/server/servertest"
	"github.com/weir-limiter/weir/store"
	"github.com/weir-limiter/weir/store/storetest"
)

func TestIfMatch_RejectsStaleWrite(t *testing.T) {
	client := startWithAdminClient(t)
	stale := "If-Match: " + client.Expect(201, "PUT /rules/a", formatRule(1), "If-None-Match: *").Header.Get("ETag")
	client.Expect(201, "PUT /rules/other", formatRule(1))
	client.Expect(200, "PUT /rules/a", formatRule(2), stale) // another rule's change is no conflict
	for route, body := range map[string]string{
		"PUT /rules/a": formatRule(3), "DELETE /rules/a": "", "PUT /rules": formatRuleList(), "PATCH /rules": formatRuleList("a"), "PUT /rules/absent": formatRule(1),
		"POST /rules/a/overrides": `{"match":{"tenant":"x"},"limit":1}`, "DELETE /rules/a/overrides/any": "",
		"PATCH /rules/a/overrides/any": "{}", "PUT /rules/a/trial": formatRule(3),
		"POST /revisions/1/rollback": "", "POST /revisions/1/rollback?rule=a": "", "POST /tokens": `{"name":"n","role":"viewer"}`,
	} {
		for _, header := range []string{stale, `If-Match: "99"`, "If-Match: nonsense", "If-Match: "} {
			client.Expect(412, route, body, header)
		}
	}
	client.Expect(412, "PUT /rules/a", formatRule(3), "If-None-Match: *")
	client.Expect(412, "PUT /rules/absent", formatRule(3), "If-Match: *")
	client.Expect(200, "GET /rules", "").ExpectContains(`"revision":3`)
	client.Expect(200, "PUT /rules/a", formatRule(3), `If-Match: "1", W/"3"`)
	client.Expect(200, "PUT /rules", formatRuleList(), "If-Match: "+client.Expect(200, "GET /rules", "").Header.Get("ETag"))
}

func TestIfMatch_OneConcurrentWriterSucceedsAcrossServers(t *testing.T) {
	storetest.ForEachEngine(t, func(t *testing.T, open func() *store.Store) {
		clients := []servertest.Client{
			servertest.StartOn(t, open(), nil).NewClient(t, servertest.AdminToken),
			servertest.StartOn(t, open(), nil).NewClient(t, servertest.AdminToken),
		}
		clients[0].Expect(201, "PUT /rules/a", formatRule(0))
		statuses := make([]int, 10)
		var writers sync.WaitGroup
		for i := range statuses {
			writers.Go(func() {
				response, _ := clients[i%2].Do("PUT /rules/a", formatRule(i+1), `If-Match: "1"`)
				statuses[i] = response.Status
			})
		}
		writers.Wait()
		slices.Sort(statuses)
		if expected := append([]int{200}, slices.Repeat([]int{412}, 9)...); !slices.Equal(statuses, expected) {
			t.Errorf("statuses = %v, expected %v", statuses, expected)
		}
	})
}
