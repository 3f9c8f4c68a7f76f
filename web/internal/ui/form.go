package ui

import (
	"net/url"
	"strings"

	"github.com/a-h/templ"

	"github.com/weir-limiter/weir/rule"
)

// Form renders inputs with their submitted values and their errors.
type Form struct {
	// ID prefixes element ids, so that two forms on one page can share field names.
	ID     string
	Values url.Values
	Errors rule.FieldErrors
	// ErrorHeadline states the outcome of the submission that caused Errors.
	ErrorHeadline string
}

// SubmissionField is the name of the hidden input that [SubmissionID] renders.
const SubmissionField = "submission"

// Input describes a field. Only Name and Label are required.
type Input struct {
	Name, Label, Hint, Placeholder string
	// Type defaults to "text". The value of a password is never rendered.
	Type  string
	Attrs templ.Attributes
}

// Option is an entry of a select.
type Option struct{ Value, Label string }

// BuildOptions labels each value with itself. If blankLabel is not empty, an option with an empty value comes first.
func BuildOptions[T ~string](blankLabel string, values ...T) []Option {
	var options []Option
	if blankLabel != "" {
		options = append(options, Option{"", blankLabel})
	}
	for _, value := range values {
		options = append(options, Option{string(value), string(value)})
	}
	return options
}

// FindError returns the joined messages of all errors in fields or in their nested fields.
func (f Form) FindError(fields ...string) string {
	var messages []string
	for _, fieldErr := range f.Errors {
		for _, field := range fields {
			if rest, found := strings.CutPrefix(fieldErr.Field, field); found && (rest == "" || rest[0] == '.' || rest[0] == '[') {
				messages = append(messages, fieldErr.Problem)
			}
		}
	}
	return strings.Join(messages, "; ")
}

func (f Form) inputID(in Input) string { return f.ID + "-" + in.Name }

func (f Form) buildAttributes(in Input) templ.OrderedAttributes {
	attributes := templ.OrderedAttributes{{Key: "id", Value: f.inputID(in)}, {Key: "name", Value: in.Name}}
	set := func(name string, value string) { attributes = append(attributes, templ.KV[string, any](name, value)) }
	if in.Placeholder != "" {
		set("placeholder", in.Placeholder)
	}
	if f.FindError(in.Name) != "" {
		set("aria-invalid", "true")
	}
	if f.FindError(in.Name)+in.Hint != "" {
		set("aria-describedby", f.inputID(in)+"-note")
	}
	return append(attributes, in.Attrs.Items()...)
}
