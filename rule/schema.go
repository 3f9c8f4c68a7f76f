package rule

import "encoding/json"

//go:generate go run ./internal/writeschema ../docs/rules.schema.json

// schema is the subset of JSON Schema that rules need.
type schema struct {
	Dialect              string            `json:"$schema,omitempty"`
	Ref                  string            `json:"$ref,omitempty"`
	Title                string            `json:"title,omitempty"`
	Description          string            `json:"description,omitempty"`
	Type                 string            `json:"type,omitempty"`
	Enum                 []string          `json:"enum,omitempty"`
	Pattern              string            `json:"pattern,omitempty"`
	Minimum              json.Number       `json:"minimum,omitempty"`
	Maximum              json.Number       `json:"maximum,omitempty"`
	MaxLength            int               `json:"maxLength,omitempty"`
	MinItems             int               `json:"minItems,omitempty"`
	MaxItems             int               `json:"maxItems,omitempty"`
	Items                *schema           `json:"items,omitempty"`
	AnyOf                []schema          `json:"anyOf,omitempty"`
	Required             []string          `json:"required,omitempty"`
	Properties           map[string]schema `json:"properties,omitempty"`
	AdditionalProperties json.RawMessage   `json:"additionalProperties,omitempty"`
	Definitions          map[string]schema `json:"definitions,omitempty"`
}

// Schema returns the JSON Schema of a rules file, for editors. It has only the canonical spelling of each enumeration
// and no dependencies between fields, so [Rule.Normalize] is authoritative.
func Schema() []byte {
	file := schema{
		Dialect: "http://json-schema.org/draft-07/schema#", Title: "Weir rules", Type: "object",
		AnyOf: []schema{{Required: []string{"rules"}}, {Required: []string{"tests"}}},
		Properties: map[string]schema{
			"rules": newListSchema(schema{Ref: "#/definitions/rule"}, MaxRules),
			"tests": schema{Type: "array", Items: new(buildTestSchema())}.withDescription("Tests for `weir rules test`."),
		},
		Definitions: map[string]schema{"rule": buildRuleSchema(), "match": buildMatchSchema(), "values": buildValuesSchema()},
	}
	text, _ := json.MarshalIndent(file, "", "  ") // every field of schema can be encoded
	return append(text, '\n')
}

var (
	matchRef     = schema{Ref: "#/definitions/match"}
	nameSchema   = schema{Type: "string", MaxLength: MaxNameBytes}
	idSchema     = schema{Type: "string", MaxLength: MaxNameBytes, Pattern: "^[a-z0-9._-]+$"}
	textSchema   = schema{Type: "string", MaxLength: MaxTextBytes}
	weightSchema = newMapSchema(newRangeSchema("number", 1/MaxWeight, MaxWeight))
	amountSchema = newRangeSchema("integer", 0, MaxLimit)
	burstSchema  = newRangeSchema("integer", 1, MaxLimit)
)

func buildRuleSchema() schema {
	return newObjectSchema(map[string]schema{
		"id":             idSchema.withDescription("The rule's name: lower-case letters, digits, dots, underscores and hyphens."),
		"description":    textSchema.withDescription("Free text."),
		"namespace":      schema{Type: "string", Pattern: namespaceSyntax}.withDescription("Restricts the rule to the checks in this namespace. By default it applies to all."),
		"scope":          newEnumSchema(Scopes).withDescription("The kind of subject that the rule limits."),
		"per":            newOneOrMoreSchema(nameSchema, MaxMatchAttributes).withDescription("The attributes whose values each get a counter. The default follows from scope."),
		"match":          matchRef,
		"except":         newOneOrMoreSchema(matchRef, MaxListEntries).withDescription("Requests that are exempt from the rule."),
		"case_sensitive": schema{Type: "boolean"}.withDescription("Whether endpoint patterns keep their letter case. The default is false."),
		"envoy": newObjectSchema(map[string]schema{"name": textSchema, "metadata": {Type: "object"}}).
			withDescription("The limit's name and dynamic metadata in replies to Envoy."),
		"limit":       amountSchema.withDescription("The cost admitted per window. 0 refuses everything that matches."),
		"window":      nameSchema.withDescription("A length such as 100ms, 30s, 1h or 7d. A fixed_window also takes day, week, month or billing_month."),
		"unit":        schema{Type: "string", MaxLength: MaxUnitNameBytes, Pattern: "^[a-z0-9_]+$"}.withDescription("The amount that the rule counts, such as tokens. The default is the request's cost."),
		"count":       buildCountSchema(),
		"ban":         buildBanSchema(),
		"timezone":    nameSchema.withDescription("The IANA zone of a day, week or month. The default is UTC."),
		"burst":       burstSchema.withDescription("The maximum that can be spent at once. The default is limit for token_bucket, and 1 for gcra."),
		"algorithm":   newEnumSchema(Algorithms).withDescription("How the rule counts. The default is token_bucket."),
		"purpose":     newEnumSchema(Purposes).withDescription("Why the rule exists, which selects its defaults. The default is plan."),
		"consistency": newEnumSchema(Consistencies).withDescription("When a check waits for Redis."),
		"on_failure":  newEnumSchema(FailureModes).withDescription("What happens while Redis is unreachable."),
		"action":      newEnumSchema(Actions).withDescription("A shadow rule counts and reports but never refuses. The default is reject."),
		"response":    buildResponseSchema(),
		"subcounters": newRangeSchema("integer", 0, MaxSubcounters).withDescription("Splits a strict rule's hot counter over Redis shards."),
		"regions":     schema{AnyOf: []schema{newEnumSchema(RegionModes), weightSchema}}.withDescription("How regions divide the limit."),
		"replaces":    newOneOrMoreSchema(idSchema, MaxListEntries).withDescription("Rules that don't apply where this one does."),
		"costs": newListSchema(newObjectSchema(map[string]schema{"match": matchRef, "cost": amountSchema, "weights": newMapSchema(newRangeSchema("number", 0, MaxWeight))}),
			MaxListEntries).withDescription("Multiplies the cost of some requests, or weights their units. The first match wins."),
		"tiers":     buildTiersSchema(),
		"overrides": newListSchema(buildOverrideSchema(), MaxOverrides).withDescription("Other limits for some subjects. Leave it out to keep the stored ones."),
		"adaptive":  buildAdaptiveSchema(),
		"priorities": newListSchema(newObjectSchema(map[string]schema{"match": matchRef, "priority": newEnumSchema(Priorities)}, "priority"),
			MaxListEntries).withDescription("Ranks requests for a capacity rule. The first match wins."),
		"queue": buildQueueSchema(),
		"share": newObjectSchema(map[string]schema{"by": nameSchema, "weights": weightSchema}, "by").
			withDescription("Divides a busy rule between the values of one attribute. Those without a weight weigh 1."),
	}, "id", "scope", "limit", "window")
}

func buildOverrideSchema() schema {
	return newObjectSchema(map[string]schema{
		"match":   matchRef,
		"limit":   amountSchema,
		"burst":   burstSchema.withDescription("The default is the rule's burst, scaled with the limit."),
		"expires": nameSchema.withDescription("When the override ends, such as 2031-01-31T18:00:00Z."),
		"reason":  textSchema,
	}, "match", "limit")
}

func buildMatchSchema() schema {
	values := schema{Ref: "#/definitions/values"}
	match := newMapSchema(values)
	match.Properties = map[string]schema{}
	for _, name := range BuiltinAttributes {
		match.Properties[name] = values
	}
	return match.withDescription(`Every attribute must have one of its values. * stands for any text, and "" for an absent attribute.`)
}

func buildValuesSchema() schema {
	values := newOneOrMoreSchema(schema{AnyOf: []schema{textSchema, {Type: "number"}, {Type: "boolean"}}}, MaxMatchValues)
	values.AnyOf[1].MinItems = 1
	return values
}

func (s schema) withDescription(description string) schema {
	s.Description = description
	return s
}

func newObjectSchema(properties map[string]schema, required ...string) schema {
	return schema{Type: "object", Properties: properties, Required: required, AdditionalProperties: json.RawMessage("false")}
}

func newMapSchema(values schema) schema {
	return schema{Type: "object", AdditionalProperties: json.RawMessage(formatJSON(values))}
}

func newListSchema(item schema, maxCount int) schema {
	return schema{Type: "array", Items: &item, MaxItems: maxCount}
}

func newOneOrMoreSchema(item schema, maxCount int) schema {
	return schema{AnyOf: []schema{item, newListSchema(item, maxCount)}}
}

func newRangeSchema(kind string, minValue, maxCount float64) schema {
	return schema{Type: kind, Minimum: json.Number(formatJSON(minValue)), Maximum: json.Number(formatJSON(maxCount))}
}

func newEnumSchema[T ~string](words []T) schema {
	s := schema{Type: "string"}
	for _, word := range words {
		s.Enum = append(s.Enum, string(word))
	}
	return s
}
