package requestfield

import (
	"reflect"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

func TestList_CoversEveryStringField(t *testing.T) {
	var request limiter.Request
	for i, field := range List(&request) {
		*field = Names[i]
	}
	for field, value := range reflect.ValueOf(request).Fields() {
		// A client must not be able to send KeyFingerprint, so it has no name.
		if value.Kind() != reflect.String || field.Name == "KeyFingerprint" {
			continue
		}
		if actual := strings.ReplaceAll(value.String(), "_", ""); !strings.EqualFold(actual, field.Name) {
			t.Errorf("Request.%s is listed as %q, expected its own name", field.Name, value)
		}
	}
}

func TestFindBuiltin_OnlyBuiltinAttributes(t *testing.T) {
	var request limiter.Request
	for i, field := range List(&request) {
		*field = Names[i]
	}
	for _, attribute := range rule.BuiltinAttributes {
		if actual := *FindBuiltin(&request, attribute); actual != attribute {
			t.Errorf("FindBuiltin(%q) is the field %q", attribute, actual)
		}
	}
	if field := FindBuiltin(&request, "request_id"); field != nil {
		t.Errorf("FindBuiltin(request_id) is the field %q, expected nil", *field)
	}
}
