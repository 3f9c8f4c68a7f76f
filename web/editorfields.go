package web

import (
	"slices"

	"github.com/a-h/templ"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/web/internal/ruleform"
	"github.com/weir-limiter/weir/web/internal/ui"
)

// listSpec describes an editor field that has a variable number of rows.
type listSpec struct {
	name, label, hint string
	// layout is the CSS class of a row.
	layout      string
	left, right ui.Input
	// options, if set, makes the right input a select.
	options []ui.Option
}

var (
	monospaceAttrs = templ.Attributes{"class": "mono"}
	numericAttrs   = templ.Attributes{"inputmode": "numeric"}
	// attributeNameAttrs autocompletes from the datalist of built-in attributes.
	attributeNameAttrs = templ.Attributes{"class": "mono", "list": "attributes"}

	matchList = listSpec{name: "match", label: "Requests that match all of", layout: "pair",
		hint:  `Commas separate alternatives. * matches any text. In an endpoint, * matches one segment and ** any number. "" matches an absent attribute. With no rows, every request matches.`,
		left:  ui.Input{Label: "Attribute", Placeholder: "endpoint", Attrs: attributeNameAttrs},
		right: ui.Input{Label: "Values", Placeholder: "/v1/search/**, /v2/search"}}
	exceptList = listSpec{name: "except", label: "Except any of", layout: "single",
		left: ui.Input{Label: "Exception", Placeholder: "ip=10.0.0.0/8; method=GET, POST", Attrs: monospaceAttrs}}
	costList = listSpec{name: "costs", label: "Costs", hint: "The first row that matches multiplies the request's cost. 0 makes it free. With a unit, a row may give weights instead: input_tokens=3, output_tokens=15.",
		left:  ui.Input{Label: "Requests", Placeholder: "endpoint=/v1/export", Attrs: monospaceAttrs},
		right: ui.Input{Label: "Cost", Placeholder: "20"}}
	priorityList = listSpec{name: "priorities", label: "Priorities", hint: "For capacity rules. The first row that matches decides, else the request's own priority, else normal.",
		left:  ui.Input{Label: "Requests", Placeholder: "tier=paid", Attrs: monospaceAttrs},
		right: ui.Input{Label: "Priority"}, options: ui.BuildOptions("choose", rule.Priorities...)}
	tierList = listSpec{name: "tiers", label: "Limits by tier", hint: "Other tiers get the rule's own limit. A bucket's burst scales with the limit, unless you write one: 100 burst 500.",
		left:  ui.Input{Label: "Tier", Placeholder: "pro", Attrs: monospaceAttrs},
		right: ui.Input{Label: "Limit of the tier", Placeholder: "100000"}}
	weightList = listSpec{name: "share.weights", label: "Weights", hint: "The default weight is 1.",
		left:  ui.Input{Label: "Attribute value", Placeholder: "acme", Attrs: monospaceAttrs},
		right: ui.Input{Label: "Weight", Placeholder: "3"}}
	regionList = listSpec{name: "regions.shares", label: "Or fixed shares by region",
		left:  ui.Input{Label: "Region", Placeholder: "eu", Attrs: monospaceAttrs},
		right: ui.Input{Label: "Share", Placeholder: "40"}}
)

// listRows returns the rows of a list, or one blank row if it has none.
func (e editor) listRows(list listSpec) []ruleform.Row {
	if rows := (ruleform.Form{Values: e.Values}).Rows(list.name); len(rows) > 0 {
		return rows
	}
	return []ruleform.Row{{}}
}

// findRowError returns the errors of a row. Validation names a slice element by index and a map entry by key.
func (e editor) findRowError(list listSpec, index int, row ruleform.Row) string {
	return e.FindError(ruleform.FormatRowField(list.name, index), list.name+"."+row.Key())
}

// hasContent reports whether any of fields has a value or an error, in which case its section starts expanded.
func (e editor) hasContent(fields ...string) bool {
	return e.FindError(fields...) != "" || slices.ContainsFunc(fields, func(field string) bool {
		return e.Values.Get(field) != "" || len(ruleform.Form{Values: e.Values}.Rows(field)) > 0
	})
}

// withoutNestedErrors returns the form with only the errors of field itself. Its rows display their own.
func (e editor) withoutNestedErrors(field string) ui.Form {
	isNested := func(err rule.FieldError) bool { return err.Field != field }
	return ui.Form{Values: e.Values, Errors: slices.DeleteFunc(slices.Clone(e.Errors), isNested)}
}
