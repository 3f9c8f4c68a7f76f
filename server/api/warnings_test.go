package api_test

import (
	"testing"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/servertest"
	"github.com/weir-limiter/weir/store"
)

func TestWrites_ReturnWarnings(t *testing.T) {
	c := servertest.Start(t).NewClient(t, servertest.AdminToken)
	const fields = `"scope":"tenant","window":"1m","limit":5`
	c.Expect(200, "PATCH /rules", `{"rules":[{"id":"a",`+fields+`,"replaces":"b"},{"id":"b",`+fields+`}]}`).ExpectAbsent("warnings")
	c.Expect(200, "PATCH /rules", `{"rules":[{"id":"c",`+fields+`,"replaces":"b"}]}`).ExpectAbsent("warnings")
	c.Expect(200, "PATCH /rules", `{"rules":[{"id":"a",`+fields+`,"overrides":[{"match":{"tennant":"acme"},"limit":1}]}]}`).
		ExpectContains(`"warnings":["a: overrides[0].match: `, `did you mean \"tenant\"`)
	c.Expect(200, "POST /rules/b/overrides", `{"match":{"tenant":"acme"},"limit":1}`).ExpectAbsent("warnings")
	c.Expect(200, "POST /rules/b/overrides", `{"match":{"tennant":"acme"},"limit":1}`).ExpectContains(`did you mean \"tenant\"`)
	c.Expect(200, "POST /rules/b/overrides", `{"match":{"authorization":"Bearer hunter2 "},"limit":1}`).
		ExpectContains("match.authorization: a value has spaces around it", `"authorization":"fp:`).ExpectAbsent("hunter2")
	for _, route := range []string{"GET /rules", "GET /revisions", "GET /audit"} {
		c.Expect(200, route, "").ExpectAbsent("hunter2")
	}
}

func TestOverrideWrites_WarnOfLiftedBlock(t *testing.T) {
	const warning = "this lifted the block of tenant=acme"
	const block, grant = `{"match":{"tenant":"acme"},"limit":0}`, `{"match":{"tenant":"acme"},"limit":9}`
	const expiredBlock = `{"match":{"tenant":"acme"},"limit":0,"expires":"2020-01-01T00:00:00Z"}`
	editRoute := "PATCH /rules/a/overrides/" + store.OverrideID(rule.Match{"tenant": {"acme"}})
	c := servertest.Start(t).NewClient(t, servertest.AdminToken)
	c.Expect(201, "PUT /rules/a", `{"scope":"tenant","window":"1m","limit":5,"overrides":[`+block+`]}`)
	c.Expect(200, "POST /rules/a/overrides", grant).ExpectContains(warning)
	c.Expect(200, "GET /audit", "").ExpectContains("with limit 9, which lifted a block")
	for _, body := range []string{grant, block, block} {
		c.Expect(200, "POST /rules/a/overrides", body).ExpectAbsent("warnings")
	}
	c.Expect(200, editRoute, `{"reason":"fraud"}`).ExpectAbsent("warnings")
	c.Expect(200, editRoute, `{"limit":9}`).ExpectContains(warning, "fraud")
	c.Expect(200, editRoute, `{"limit":0}`).ExpectAbsent("warnings")
	c.Expect(200, "POST /rules/a/overrides", expiredBlock).ExpectContains(warning)
	c.Expect(200, "POST /rules/a/overrides", grant).ExpectAbsent("warnings")
}

func TestTenantWrites_WarnOfTierInAnotherCase(t *testing.T) {
	c := servertest.Start(t).NewClient(t, servertest.AdminToken)
	c.Expect(201, "PUT /tenants/acme", `{"tier":"Pro"}`).ExpectAbsent("warnings")
	for _, fields := range []string{
		`"tiers":{"pro":9}`, `"match":{"tier":["free","pro"]}`, `"except":{"tier":"pro"}`, `"costs":[{"match":{"tier":"pro"},"cost":2}]`,
		`"purpose":"capacity","priorities":[{"match":{"tier":"pro"},"priority":"high"}]`, `"share":{"by":"tier","weights":{"pro":2}}`,
		`"overrides":[{"match":{"tier":"pro"},"limit":9}]`,
	} {
		c.Expect(200, "PUT /rules", `{"rules":[{"id":"a","scope":"global","window":"1m","limit":5,`+fields+`}]}`)
		c.Expect(200, "PUT /tenants/acme", `{"tier":"Pro"}`).ExpectContains(`"tier":"Pro"`, `did you mean \"pro\"`)
	}
	c.Expect(200, "PATCH /tenants", `{"tenants":[{"id":"b","tier":"PRO"}]}`).ExpectContains(`no rule names \"PRO\"`)
	c.Expect(200, "PATCH /tenants", `{"tenants":[{"id":"b","tier":"pro"},{"id":"c","tier":"trial"},{"id":"d"}]}`).ExpectAbsent("warnings")
	c.Expect(201, "PUT /rules/b", `{"scope":"tenant","window":"1m","limit":5,"tiers":{"Pro":9}}`)
	c.Expect(200, "PUT /tenants/acme", `{"tier":"Pro"}`).ExpectAbsent("warnings")
}
