package rule

// MaxTestRepeat is the largest `repeat` in a test. So many checks take about a second.
const MaxTestRepeat = 1_000_000

func buildTestSchema() schema {
	expect := newObjectSchema(map[string]schema{
		"allowed":             schema{AnyOf: []schema{amountSchema, {Type: "boolean"}}}.withDescription("How many of the step's requests are allowed: a number, true for all, or false for none."),
		"rule":                nameSchema.withDescription(`The rule that the last decision names, or "" for none.`),
		"reason":              nameSchema,
		"limit":               amountSchema,
		"remaining":           amountSchema,
		"retry_after_seconds": amountSchema,
	})
	step := newObjectSchema(map[string]schema{
		"advance": nameSchema.withDescription("Virtual time that passes before the request, such as 1m."),
		"request": schema{Type: "object"}.withDescription("The body of POST /check."),
		"repeat":  newRangeSchema("integer", 1, MaxTestRepeat),
		"settle":  schema{Type: "object"}.withDescription("The body of POST /settle, for each allowed request of the step, or without a request for all earlier unsettled ones."),
		"expect":  expect.withDescription("Except for allowed, the fields describe the step's last decision."),
	})
	return newObjectSchema(map[string]schema{
		"name":  textSchema,
		"start": nameSchema.withDescription("The virtual time of the first step. The default is 2024-01-01T00:00:00Z."),
		"steps": {Type: "array", Items: &step, MinItems: 1},
	}, "steps")
}
