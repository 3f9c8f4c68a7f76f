package api_test

import (
	"fmt"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule/rulefile"
	"github.com/weir-limiter/weir/server"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/servertest"
)

// newValidator returns a function that validates JSON text against the schema at a path below #/paths.
func newValidator(t *testing.T, specification string) func(text string, path ...string) error {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(specification))
	testenv.RequireNoError(t, err)
	compiler := jsonschema.NewCompiler()
	testenv.RequireNoError(t, compiler.AddResource("openapi.json", document))
	return func(text string, path ...string) error {
		pointer := "openapi.json#/paths"
		for _, step := range path {
			pointer += "/" + url.PathEscape(strings.ReplaceAll(step, "/", "~1"))
		}
		schema, err := compiler.Compile(pointer + "/schema")
		testenv.RequireNoError(t, err)
		value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
		testenv.RequireNoError(t, err)
		return schema.Validate(value)
	}
}

func TestOpenAPI_DescribesRequestsAndResponses(t *testing.T) {
	s := servertest.Start(t)
	client := s.NewClient(t, servertest.AdminToken)
	worker := s.ConnectWorker(t, servertest.WorkerToken)
	validate := newValidator(t, client.Expect(200, "GET /openapi.json", "").Body)
	if validate(`{"scope":"galaxy","limit":1,"window":"1m"}`, "/rules/{id}", "put", "requestBody", "content", "application/json") == nil {
		t.Error("an unknown scope is valid, expected the rule schema to reject it")
	}
	text, err := os.ReadFile("testdata/rules.yaml")
	testenv.RequireNoError(t, err)
	rules, err := rulefile.Parse("rules.yaml", text)
	testenv.RequireNoError(t, err)
	_, err = s.WriteRules(t.Context(), auth.Operator, server.Batch{Put: rules}, server.WriteOptions{})
	testenv.RequireNoError(t, err)
	client.Expect(201, "PUT /rules/a", formatRule(1))
	testenv.WaitUntil(t, "the worker has the rules", func() bool { return worker.Revision() == 2 })
	for range 3 {
		_, err := worker.Check(t.Context(), limiter.Request{Tenant: "acme"})
		testenv.RequireNoError(t, err)
	}
	testenv.WaitUntil(t, "usage arrives", func() bool { return strings.Contains(client.Expect(200, "GET /usage?format=csv", "").Body, "acme") })

	pathFiller := strings.NewReplacer("{id}", "a", "{n}", "1", "{name}", "ann")
	for _, call := range [][2]string{ // route and body
		{"GET /stats"}, {"GET /workers"}, {"GET /usage"}, {"GET /alerts"}, {"GET /alerts/settings"}, {"GET /me"},
		{"POST /explain", `{"tenant":"acme","attributes":{"model":"large"}}`},
		{"POST /counters/reset", `{"rule":"a","request":{"tenant":"acme"}}`},
		{"PATCH /alerts/settings", `{"refused_percent":20}`},
		{"PUT /rules/{id}", `{` + ruleFields + `2,"regions":{"eu":1},"except":{"ip":"10.0.0.0/8"},"match":{"method":["GET","PUT"]}}`},
		{"POST /rules/{id}/overrides", `{"match":{"tenant":"x"},"limit":0,"expires":"2040-01-01T00:00:00Z"}`},
		{"PUT /rules/{id}/trial", formatRule(3)}, {"GET /rules/{id}/trial"}, {"DELETE /rules/{id}/trial"},
		{"GET /rules"}, {"GET /rules/{id}"}, {"GET /rules/{id}/overrides"}, {"PATCH /rules", formatRuleList("b")}, {"PUT /rules", formatRuleList("c")},
		{"GET /rules/{id}"}, {"GET /revisions"}, {"GET /revisions/{n}"}, {"GET /revisions/{n}/rollout"}, {"POST /revisions/{n}/rollback"},
		{"POST /users", `{"name":"ann","role":"viewer","password":"correct horse"}`}, {"PATCH /users/{name}", `{"role":"editor"}`},
		{"POST /tokens", `{"name":"ci","role":"editor"}`}, {"GET /users"}, {"GET /tokens"}, {"GET /audit"},
	} {
		method, path, _ := strings.Cut(strings.ToLower(call[0]), " ")
		response, err := client.Do(pathFiller.Replace(call[0]), call[1])
		testenv.RequireNoError(t, err)
		status := fmt.Sprint(response.Status)
		if response.Status == 404 && call[0] == "GET /rules/{id}" {
			status = "default"
		}
		if err := validate(response.Body, path, method, "responses", status, "content", response.Header.Get("Content-Type")); err != nil {
			t.Errorf("the response to %s: %v\n%s", call[0], err, response.Body)
		}
		if call[1] == "" {
			continue
		}
		if err := validate(call[1], path, method, "requestBody", "content", "application/json"); err != nil {
			t.Errorf("the body of %s: %v", call[0], err)
		}
	}
}

type openAPIDocument struct {
	Components struct {
		Schemas map[string]struct{ Properties map[string]any }
	}
	Paths map[string]map[string]struct {
		OperationID string
		Parameters  []struct{ In, Name string }
	}
}

// collectNames lists the schemas, properties, operations and parameters in the fixture's line format.
func (d openAPIDocument) collectNames() map[string]bool {
	names := map[string]bool{}
	for name, schema := range d.Components.Schemas {
		names["schema "+name] = true
		for property := range schema.Properties {
			names[fmt.Sprintf("schema %s property %s", name, property)] = true
		}
	}
	for path, operations := range d.Paths {
		for method, operation := range operations {
			names[fmt.Sprintf("operation %s %s %s", operation.OperationID, method, path)] = true
			for _, parameter := range operation.Parameters {
				names[fmt.Sprintf("operation %s %s %s", operation.OperationID, parameter.In, parameter.Name)] = true
			}
		}
	}
	return names
}

// renamedNames maps released names to their replacements. Each has an upgrade step in the changelog.
var renamedNames = map[string]string{
	"schema Decision property window":      "schema Decision property window_seconds",
	"schema Decision property reset":       "schema Decision property reset_seconds",
	"schema Decision property retry_after": "schema Decision property retry_after_seconds",
}

// Huma derives schema names from Go type names, so a rename compiles and breaks generated clients.
func TestOpenAPI_KeepsReleasedSchemas(t *testing.T) {
	released, err := os.ReadFile("testdata/openapi_names.v1.txt")
	testenv.RequireNoError(t, err)
	response := startWithAdminClient(t).Expect(200, "GET /openapi.json", "")
	names := servertest.Decode[openAPIDocument](response).collectNames()
	for line := range strings.Lines(string(released)) {
		expected := strings.TrimSpace(line)
		if renamed, isRenamed := renamedNames[expected]; isRenamed {
			expected = renamed
		}
		if !names[expected] {
			t.Errorf("the OpenAPI document lacks the released %s", expected)
		}
	}
}
