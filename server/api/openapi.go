package api

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"

	"github.com/weir-limiter/weir/internal/version"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/model"
)

const schemaPrefix = "#/components/schemas/"

// newOpenAPIConfig omits huma's built-in routes: they require no credential, and its docs page loads from a CDN.
func newOpenAPIConfig() huma.Config {
	schemas := huma.NewMapRegistry(schemaPrefix, huma.DefaultSchemaNamer)
	registerRuleSchemas(schemas)
	return huma.Config{
		OpenAPI: &huma.OpenAPI{
			OpenAPI: "3.1.0",
			Info:    &huma.Info{Title: "Weir", Version: version.String(), Description: "The control plane of the Weir rate limiter."},
			Components: &huma.Components{
				Schemas:         schemas,
				SecuritySchemes: map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}},
			},
		},
		Formats:       huma.DefaultFormats,
		DefaultFormat: "application/json",
		Transformers:  []huma.Transformer{describeValidationErrors},
	}
}

// Schema aliases for the types with custom JSON encodings.
type (
	ruleSchema     struct{}
	overrideSchema struct{}
)

func (ruleSchema) Schema(huma.Registry) *huma.Schema { return &huma.Schema{Ref: schemaPrefix + "rule"} }

func (overrideSchema) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Ref: schemaPrefix + "override"}
}

// registerRuleSchemas reuses the JSON Schema of rule files.
func registerRuleSchemas(schemas huma.Registry) {
	var file struct {
		Definitions map[string]map[string]any `json:"definitions"`
	}
	// The schema is generated, and a test validates responses against the result.
	_ = json.Unmarshal([]byte(strings.ReplaceAll(string(rule.Schema()), "#/definitions/", schemaPrefix)), &file)
	ruleDefinition := file.Definitions["rule"]
	required, _ := ruleDefinition["required"].([]any)
	ruleDefinition["required"] = slices.DeleteFunc(required, func(name any) bool { return name == "id" }) // the path may supply it
	properties, _ := ruleDefinition["properties"].(map[string]any)
	overrides, _ := properties["overrides"].(map[string]any)
	file.Definitions["override"], _ = overrides["items"].(map[string]any)
	for name, definition := range file.Definitions {
		schemas.Map()[name] = &huma.Schema{Extensions: definition}
	}
	schemas.RegisterTypeAlias(reflect.TypeFor[rule.Rule](), reflect.TypeFor[ruleSchema]())
	schemas.RegisterTypeAlias(reflect.TypeFor[rule.Override](), reflect.TypeFor[overrideSchema]())
}

func (h *handler) getSchema(t reflect.Type) *huma.Schema {
	return h.huma.OpenAPI().Components.Schemas.Schema(t, true, "")
}

func (h *handler) registerOpenAPIRoute() {
	marshalDocument := sync.OnceValues(h.huma.OpenAPI().MarshalJSON)
	register(h, route{pattern: "GET /openapi.json", id: "get-openapi", summary: "Get this document", role: model.RoleViewer},
		func(context.Context, auth.Principal, *empty) (*response[json.RawMessage], error) {
			return respond[json.RawMessage](marshalDocument())
		})
}
