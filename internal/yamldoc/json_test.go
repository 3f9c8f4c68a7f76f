package yamldoc

import "testing"

func TestToJSON_KeepsTypesAndResolvesAliases(t *testing.T) {
	for source, expected := range map[string]string{
		`[1, 1.5, true, ~, "7", text, 2031-01-31, .inf]`: `[1,1.5,true,null,"7","text","2031-01-31",".inf"]`,
		`{a: &a {x: 1, y: 2}, b: {<<: *a, y: 3}}`:        `{"a":{"x":1,"y":2},"b":{"x":1,"y":3}}`,
		`{"emoji": "\ud83d\ude00", "n": 2, "s": "true"}`: `{"emoji":"😀","n":2,"s":"true"}`,
	} {
		documents, err := Load([]byte(source))
		if err != nil {
			t.Fatalf("Load(%s): %s", source, err.Problem)
		}
		if actual := string(ToJSON(documents[0])); actual != expected {
			t.Errorf("ToJSON(%s) = %s, expected %s", source, actual, expected)
		}
	}
}
