package rule_test

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/rule"
)

func TestSchema_HasEveryRuleField(t *testing.T) {
	var schema struct {
		Definitions map[string]struct {
			Properties map[string]json.RawMessage
		}
	}
	if err := json.Unmarshal(rule.Schema(), &schema); err != nil {
		t.Fatal(err)
	}
	fields := slices.Collect(reflect.TypeFor[rule.Rule]().Fields())
	fields = slices.DeleteFunc(fields, func(field reflect.StructField) bool { return !field.IsExported() })
	described := schema.Definitions["rule"].Properties
	for _, field := range fields {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); described[name] == nil {
			t.Errorf("the schema has no property %s, expected one per field", name)
		}
	}
	if len(described) != len(fields) {
		t.Errorf("property count = %d, expected %d", len(described), len(fields))
	}
}
