package web

import (
	"errors"
	"net/http"
	"strconv"

	"github.com/weir-limiter/weir/server"
	"github.com/weir-limiter/weir/web/internal/ruleform"
	"github.com/weir-limiter/weir/web/internal/ui"
)

// formHandler renders a page that contains form.
type formHandler func(r request, form ui.Form) (view, error)

func parseForm(w http.ResponseWriter, r *http.Request, maxBytes int64) error {
	r.Body = http.MaxBytesReader(w, r.Body, maxBytes)
	err := r.ParseForm()
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return httpError{http.StatusRequestEntityTooLarge, "The form is larger than " + ui.Pluralize(tooLarge.Limit, "byte") + "."}
	}
	if err != nil {
		return httpError{http.StatusBadRequest, "The URL or form cannot be parsed: " + err.Error()}
	}
	return nil
}

// withEmptyForm returns the GET handler of a page with a form.
func withEmptyForm(handle formHandler) pageHandler {
	return func(r request) (view, error) { return handle(r, ui.Form{}) }
}

// redisplayForm renders a page again after a failed submission, with the submitted values and the errors in err.
func (r request) redisplayForm(err error, handle formHandler) (view, error) {
	status, _ := server.ClassifyError(err)
	form := ui.Form{Values: r.PostForm, Errors: toFieldErrors(err), ErrorHeadline: describeFailedWrite(status)}
	v, renderErr := handle(r, form)
	v.status = status
	return v, renderErr
}

// parseIntParam parses a parameter that the console generated. A missing, malformed or negative value yields 0.
func (r request) parseIntParam(name string) int64 {
	// 53 bits leave headroom, so that adding a page size to the value cannot overflow.
	value, err := strconv.ParseInt(r.Form.Get(name), 10, 53)
	if err != nil {
		return 0
	}
	return max(value, 0)
}

// requireFormVersion returns options that fail a write unless the rule still has the version in the form.
func (r request) requireFormVersion() server.WriteOptions {
	return server.WriteOptions{If: server.IfUnchanged(r.parseIntParam("version"))}
}

// acceptOverwrite replaces the version in versionField with the one in overParam, if the user chose to overwrite
// the conflicting version.
func (r request) acceptOverwrite(overParam, versionField string) {
	if r.Form.Has(overParam) {
		r.Form.Set(versionField, r.Form.Get(overParam))
		r.PostForm.Set(versionField, r.Form.Get(overParam))
	}
}

// parseCountField parses text as an integer, and attributes an error to field.
func parseCountField(text, field string) (int64, error) {
	count, err := ruleform.ParseCount(text)
	if err != nil {
		return 0, newFieldError(field, err.Error())
	}
	return count, nil
}
