package checkhttp

import (
	"bytes"
	"encoding/json/v2"
	"fmt"
	"maps"
	"net/http"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/wire"
	"github.com/weir-limiter/weir/limiterd/internal/testclient"
)

// openAPI is the served document. Unlike the original, it forbids undocumented fields in replies.
type openAPI struct {
	t        *testing.T
	root     any
	compiler *jsonschema.Compiler
}

func fetchOpenAPI(t *testing.T, server testServer) openAPI {
	root, err := jsonschema.UnmarshalJSON(strings.NewReader(testclient.Get(t, server.url+"/openapi.json").Expect(t, 200).Body))
	testenv.RequireNoError(t, err)
	document := openAPI{t, root, jsonschema.NewCompiler()}
	for name := range document.getObject("/components/schemas") {
		if schema := document.getObject("/components/schemas/" + name); schema["properties"] != nil {
			schema["additionalProperties"] = false
		}
	}
	testenv.RequireNoError(t, document.compiler.AddResource("openapi.json", root))
	return document
}

// getObject returns the object at a JSON pointer, or nil.
func (d openAPI) getObject(pointer string) map[string]any {
	object, _ := d.root.(map[string]any)
	for _, name := range strings.Split(pointer, "/")[1:] {
		object, _ = object[strings.ReplaceAll(name, "~1", "/")].(map[string]any)
	}
	return object
}

func (d openAPI) expectNames(pointer string, expected []string) {
	d.t.Helper()
	slices.Sort(expected)
	if actual := slices.Sorted(maps.Keys(d.getObject(pointer))); !slices.Equal(actual, expected) {
		d.t.Errorf("openapi.json: %s has %q, expected %q", pointer, actual, expected)
	}
}

func (d openAPI) validateBody(pointer, body string) {
	d.t.Helper()
	schema, err := d.compiler.Compile("openapi.json#" + pointer + "/content/application~1json/schema")
	testenv.RequireNoError(d.t, err)
	instance, err := jsonschema.UnmarshalJSON(strings.NewReader(body))
	testenv.RequireNoError(d.t, err)
	if err := schema.Validate(instance); err != nil {
		d.t.Errorf("openapi.json: %s does not describe %.200s: %v", pointer, body, err)
	}
}

func (d openAPI) validateResponse(operation string, response testclient.Response) {
	d.t.Helper()
	pointer := operation + "/responses/" + strconv.Itoa(response.Status)
	if d.getObject(pointer) == nil && response.Status >= http.StatusBadRequest {
		pointer = operation + "/responses/default"
	}
	if reference, isReference := d.getObject(pointer)["$ref"].(string); isReference {
		pointer = strings.TrimPrefix(reference, "#")
	}
	if d.getObject(pointer) == nil {
		d.t.Fatalf("openapi.json: %s has no response %d", operation, response.Status)
	}
	documentedHeaders := slices.Collect(maps.Keys(d.getObject(pointer + "/headers")))
	for name := range response.Header {
		isOwnHeader := name == "Retry-After" || strings.HasPrefix(name, "Weir-") || strings.HasPrefix(name, "Ratelimit")
		if isOwnHeader && !slices.ContainsFunc(documentedHeaders, func(other string) bool { return strings.EqualFold(name, other) }) {
			d.t.Errorf("openapi.json: %s lacks the header %s", pointer, name)
		}
	}
	switch content := d.getObject(pointer + "/content"); {
	case content["application/json"] != nil:
		d.validateBody(pointer, response.Body)
	case content == nil && response.Body != "":
		d.t.Errorf("openapi.json: %s has no content, but the body is %q", pointer, response.Body)
	}
}

func TestOpenAPI_HasEveryRoute(t *testing.T) {
	source, err := os.ReadFile("server.go")
	testenv.RequireNoError(t, err)
	_, source, _ = bytes.Cut(source, []byte("func (s *Server) route("))
	source, _, _ = bytes.Cut(source, []byte("\tdefault:"))
	var routes []string
	for _, match := range regexp.MustCompile(`"(/[^" ]+)"`).FindAllSubmatch(source, -1) {
		routes = append(routes, string(match[1]))
	}
	fetchOpenAPI(t, startServer(t, twoPerKey, Config{})).expectNames("/paths", routes)
}

func TestOpenAPI_HasEveryReplyFieldAndReason(t *testing.T) {
	document := fetchOpenAPI(t, startServer(t, twoPerKey, Config{}))
	listFields := func(structType reflect.Type) (names []string) {
		for field := range structType.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			names = append(names, name)
		}
		return names
	}
	document.expectNames("/components/schemas/Decision/properties", append(listFields(reflect.TypeFor[wire.Reply]()), "error"))
	document.expectNames("/components/schemas/Failure/properties", listFields(reflect.TypeFor[wire.Failure]()))
	reasons, _ := document.getObject("/components/schemas/Decision/properties/reason")["enum"].([]any)
	for _, reason := range limiter.Reasons {
		if !slices.Contains(reasons, any(string(reason))) {
			t.Errorf("openapi.json: reasons = %v, expected them to include %s", reasons, reason)
		}
	}
}

// The reply to an unknown field lists the fields that a route accepts.
func TestOpenAPI_HasEveryRequestField(t *testing.T) {
	server := startServer(t, twoPerKey, Config{})
	document := fetchOpenAPI(t, server)
	for path, schema := range map[string]string{"/check": "Check", "/check/batch": "Batch", "/settle": "Settlement"} {
		_, list, _ := strings.Cut(testclient.Post(t, server.url+path, `{"unknown":1}`).Expect(t, 400).Body, " has ")
		list = regexp.MustCompile(`^[\w, ]+`).FindString(strings.Replace(list, "; put anything else in", ",", 1))
		document.expectNames("/components/schemas/"+schema+"/properties", regexp.MustCompile(`, | and `).Split(list, -1))
	}
}

func TestOpenAPI_DescribesRealReplies(t *testing.T) {
	server := startServer(t, `rules:
  - {id: one, scope: key, limit: 1, window: 2h}
  - {id: custom, scope: user, limit: 0, window: 2h, response: {status: 402, headers: {Link: </plans>}}}
  - {id: slot, scope: tenant, algorithm: concurrency, limit: 9, window: 1h}`, Config{Token: "token"})
	document := fetchOpenAPI(t, server)
	const token = "Weir-Token: token"
	settlement, err := json.Marshal(limiter.Settlement{
		Ticket: testclient.Post(t, server.url+"/check", `{"want_ticket":true,"key":"a"}`, token).ParseReply(t).Ticket, Status: 200, Cost: new(int64(1)),
	})
	testenv.RequireNoError(t, err)
	untestedPaths := maps.Clone(document.getObject("/paths"))
	for _, call := range []struct {
		route, body string
		status      int
		headers     []string
	}{
		{"POST /check", `{"cost":null}`, 200, []string{token}},
		{"POST /check", `{"tenant":"acme","attributes":{"model":"large"}}`, 200, []string{token}},
		{"POST /check", `{"key":"a"}`, 429, []string{token}},
		{"POST /check", `{"key":"b","cost":2}`, 429, []string{token}},
		{"POST /check", `{"user":"a"}`, 429, []string{token}},
		{"POST /check", `{"ip":"nowhere"}`, 400, []string{token}},
		{"POST /check", `{}`, 401, nil},
		{"POST /check", `{}`, 431, []string{token, "Padding: " + strings.Repeat("x", 65<<10)}},
		{"POST /check/batch", `{"checks":[{"key":"a"},{"key":"c"}],"together":true}`, 200, []string{token}},
		{"POST /settle", string(settlement), 200, []string{token}},
		{"POST /quotas", `{"key":"alice"}`, 200, []string{token}},
		{"POST /settle", `{"ticket":"altered"}`, 400, []string{token}},
		{"GET /forward-auth", "", 200, []string{token, "X-API-Key: d"}},
		{"GET /forward-auth", "", 429, []string{token, "X-API-Key: d"}},
		{"GET /forward-auth", "", 403, nil},
		{"GET /forward-auth/nginx", "", 200, []string{token}},
		{"GET /forward-auth/nginx", "", 403, []string{token, "X-API-Key: d"}},
		{"GET /forward-auth/nginx/response", "", 400, []string{token}},
		{"GET /healthz", "", 200, nil},
		{"GET /readyz", "", 200, nil},
		{"GET /metrics", "", 200, nil},
		{"GET /openapi.json", "", 200, nil},
	} {
		method, path, _ := strings.Cut(call.route, " ")
		operation := fmt.Sprintf("/paths/%s/%s", strings.ReplaceAll(path, "/", "~1"), strings.ToLower(method))
		if call.body != "" {
			document.validateBody(operation+"/requestBody", call.body)
		}
		document.validateResponse(operation, testclient.Send(t, method, server.url+path, call.body, call.headers...).Expect(t, call.status))
		delete(untestedPaths, path)
	}
	for path := range untestedPaths {
		t.Errorf("%s has no call in this test, expected one for each route", path)
	}
}
