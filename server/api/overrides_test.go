package api_test

import (
	"testing"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/server/servertest"
	"github.com/weir-limiter/weir/store"
	"github.com/weir-limiter/weir/store/storetest"
)

func TestOverrides_SurviveWriteWithoutList(t *testing.T) {
	client := startWithAdminClient(t)
	client.Expect(201, "PUT /rules/a", `{`+ruleFields+`1,"overrides":[{"match":{"tier":"paid"},"limit":9}]}`)
	block := servertest.Decode[model.NamedOverride](client.Expect(200, "POST /rules/a/overrides", `{"match":{"tenant":"evil"},"limit":0}`))
	client.Expect(200, "PUT /rules", `{"rules":[{"id":"a",`+ruleFields+`2}]}`).ExpectAbsent("evil")
	client.Expect(200, "GET /rules/a", "").ExpectContains(`"overrides":[{"match":{"tenant":"evil"},"limit":0},{"match":{"tier":"paid"}`)
	client.Expect(200, "GET /rules?overrides=false", "").ExpectAbsent("overrides")
	client.Expect(200, "GET /rules/a/overrides?offset=1", "").ExpectContains(`"total":2`, "paid").ExpectAbsent("evil")
	client.Expect(204, "DELETE /rules/a/overrides/"+block.ID, "")
	client.Expect(404, "DELETE /rules/a/overrides/"+block.ID, "")
	client.Expect(200, "PUT /rules/a", `{`+ruleFields+`2,"overrides":[]}`).ExpectAbsent("paid")
}

func TestOverrides_BlockHolds(t *testing.T) {
	storetest.ForEachEngine(t, func(t *testing.T, open func() *store.Store) {
		client := servertest.StartOn(t, open(), nil).NewClient(t, servertest.AdminToken)
		otherServer := servertest.StartOn(t, open(), nil)
		otherClient := otherServer.NewClient(t, servertest.AdminToken)
		worker := otherServer.ConnectWorker(t, servertest.WorkerToken)
		expectLimit := func(step, key string, expected int64) {
			t.Helper()
			waitForLatestRevision(client, worker)
			decision := sendCheck(t, worker, limiter.Request{Key: key, Tenant: "acme", Tier: "pro", User: "ann"})
			if decision.Limit != expected || decision.Allowed != (expected > 0) {
				t.Errorf("%s: key %s has limit %d and allowed = %t, expected limit %d", step, key, decision.Limit, decision.Allowed, expected)
			}
		}
		const listsGrant = `{"id":"a",` + ruleFields + `10,"overrides":[{"match":{"tier":"pro"},"limit":100}]}`
		client.Expect(201, "PUT /rules/a", listsGrant)
		client.Expect(200, "POST /rules/a/overrides", `{"match":{"user":"ann"},"limit":200}`)
		client.Expect(200, "POST /rules/a/overrides", `{"match":{"key":"sk_leaked"},"limit":0}`).ExpectContains(`"pinned":true`)
		expectLimit("after earlier grants", "sk_leaked", 0)

		otherClient.Expect(200, "POST /rules/a/overrides", `{"match":{"tenant":"acme"},"limit":300}`)
		expectLimit("after a later grant", "sk_leaked", 0)
		expectLimit("after a later grant", "sk_other", 300)

		otherClient.Expect(200, "PUT /rules", `{"rules":[`+listsGrant+`]}`).ExpectContains(`"changed":false`)
		otherClient.Expect(200, "PUT /rules", client.Expect(200, "GET /rules", "").Body).ExpectContains(`"changed":false`)
		const listsBlockedKey = `{"id":"a",` + ruleFields + `20,"overrides":[{"match":{"method":"GET"},"limit":7},{"match":{"key":"sk_leaked"},"limit":9}]}`
		otherClient.Expect(200, "PATCH /rules", `{"rules":[`+listsBlockedKey+`]}`).ExpectContains(`"warnings":["a: the override for key=fp:`).ExpectAbsent("sk_leaked")
		expectLimit("after a rule write", "sk_leaked", 0)
		expectLimit("after a rule write", "sk_other", 300)

		client.Expect(200, "PUT /rules/a", `{`+ruleFields+`20,"overrides":[]}`)
		expectLimit("after an empty list", "sk_leaked", 20)
		client.Expect(200, "POST /revisions/5/rollback", "")
		client.Expect(200, "PUT /rules/a", listsGrant)
		expectLimit("after a rollback and a rule write", "sk_leaked", 0)
	})
}

func TestUpdateOverride_KeepsOmittedFields(t *testing.T) {
	client := startWithAdminClient(t)
	client.Expect(201, "PUT /rules/a", formatRule(1))
	created := client.Expect(200, "POST /rules/a/overrides", `{"match":{"tenant":"acme"},"limit":5,"burst":9,"expires":"2040-01-01T00:00:00Z","reason":"launch"}`)
	route := "PATCH /rules/a/overrides/" + servertest.Decode[model.NamedOverride](created).ID
	client.Expect(200, route, `{"limit":6}`).ExpectContains(`"limit":6,"burst":9,"expires":"2040-01-01T00:00:00Z","reason":"launch"`)
	client.Expect(200, route, `{"limit":0,"never_expires":true}`).ExpectContains(`"limit":0,"reason":"launch"`)
	client.Expect(422, route, `{"limit":-1}`).ExpectContains(`"location":"limit"`)
	client.Expect(422, route, `{"expires":"2041-01-01T00:00:00Z","never_expires":true}`)
	client.Expect(404, "PATCH /rules/a/overrides/unknown", `{"limit":1}`)
}
