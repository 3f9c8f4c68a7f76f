package rule

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// FieldError is one validation error. It never contains a credential.
type FieldError struct {
	// Field is a path such as overrides[2].match.ip. It is empty if the error concerns the whole input.
	Field string `json:"field"`
	// Problem describes the error and how to fix it.
	Problem string `json:"problem"`
}

func (e FieldError) Error() string {
	if e.Field == "" {
		return e.Problem
	}
	return e.Field + ": " + e.Problem
}

// FieldErrors is the error of decoding and validation. It lists at most the first [MaxErrors].
type FieldErrors []FieldError

// FieldErrorf returns a [FieldErrors] with one entry.
func FieldErrorf(field, format string, args ...any) error {
	return FieldErrors{{Field: field, Problem: fmt.Sprintf(format, args...)}}
}

// MaxErrors bounds a list of errors, so that one mistake repeated in 100,000 overrides stays readable.
const MaxErrors = 50

func (errs FieldErrors) Error() string {
	lines := make([]string, len(errs))
	for i, e := range errs {
		lines[i] = e.Error()
	}
	return strings.Join(lines, "; ")
}

// validator collects errors during a traversal. It formats the current path only for an error.
type validator struct {
	path   []pathStep
	errors FieldErrors
}

// pathStep is a field name or, if index is not negative, a list index.
type pathStep struct {
	name  string
	index int
}

func (v *validator) inField(name string, visit func()) { v.descend(pathStep{name, -1}, visit) }
func (v *validator) atIndex(index int, visit func())   { v.descend(pathStep{index: index}, visit) }

func (v *validator) descend(step pathStep, visit func()) {
	v.path = append(v.path, step)
	visit()
	v.path = v.path[:len(v.path)-1]
}

// fail records an error for the current field.
func (v *validator) fail(format string, args ...any) {
	if v.isFull() {
		return
	}
	var field strings.Builder
	for i, step := range v.path {
		switch {
		case step.index >= 0:
			field.WriteString("[" + strconv.Itoa(step.index) + "]")
		case i > 0:
			field.WriteString("." + truncateText(step.name))
		default:
			field.WriteString(truncateText(step.name))
		}
	}
	v.errors = append(v.errors, FieldError{field.String(), fmt.Sprintf(format, args...)})
}

// failField records an error for a child of the current field.
func (v *validator) failField(name, format string, args ...any) {
	v.inField(name, func() { v.fail(format, args...) })
}

func (v *validator) isFull() bool { return len(v.errors) >= MaxErrors }

func (v *validator) toError() error {
	if len(v.errors) == 0 {
		return nil
	}
	return v.errors
}

// truncateText shortens input for quoting in a message.
func truncateText(text string) string {
	if utf8.RuneCountInString(text) <= MaxNameBytes {
		return text
	}
	return string([]rune(text)[:40]) + "…"
}

func (v *validator) validateCount(count, maxCount int, unit string) bool {
	if count > maxCount {
		v.fail("has %d %s, and the maximum is %d", count, unit, maxCount)
	}
	return count <= maxCount
}
