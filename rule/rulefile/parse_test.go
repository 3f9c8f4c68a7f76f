package rulefile_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/rule/rulefile"
)

const (
	canonicalFile    = "rules:\n  - id: a\n    scope: ip\n    limit: 1000\n    window: 1m\n    match: {zip: '007'}\n"
	fileWithoutLimit = "rules:\n  - id: a\n    scope: ip\n    window: 1m\n"
)

func encodeUTF16LE(text string) string {
	var encoded []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + text)) {
		encoded = binary.LittleEndian.AppendUint16(encoded, unit)
	}
	return string(encoded)
}

var equivalentFiles = map[string]string{
	"canonicalFile":   canonicalFile,
	"CRLF and BOM":    "\uFEFF" + strings.ReplaceAll(canonicalFile, "\n", "\r\n"),
	"UTF-16":          encodeUTF16LE(canonicalFile),
	"documents":       "---\n# nothing yet\n---\nrules: []\n---\nversion: 1\n" + canonicalFile + "---\n",
	"loose spelling":  "rules:\n- {id: a, scope: IP, limit: 1_000, window: 1 minute, match: {zip: 007}} # note",
	"quoted number":   "rules: [{id: a, scope: ip, limit: '1 000', window: 60s, match: {zip: ['007']}, burst: ~}]",
	"anchors":         "base: &base {scope: ip, limit: 5}\nx-more: [&slow {window: 1m, scope: key}]\nrules:\n- <<: [*base, *slow]\n  id: a\n  limit: 1000\n  match: {zip: '007'}",
	"JSON with tabs":  "\uFEFF{\n\t\"$schema\": \"\\ud83d\\ude00\",\n\t\"rules\": [{\"id\":\"a\",\"scope\":\"ip\",\"limit\":1e3,\"window\":\"1m\",\"match\":{\"zip\":\"007\"}}]\n}",
	"JSON of the API": `{"revision":7,"rules":[{"id":"a","scope":"ip","limit":1000,"window":"1m","match":{"zip":"007"}}]}`,
}

func TestParse_EquivalentEncodings(t *testing.T) {
	expected := []rule.Rule{{ID: "a", Scope: rule.ScopeIP, Limit: 1000, Window: "1m", Match: rule.Match{"zip": {"007"}}}}
	for name, text := range equivalentFiles {
		if actual, err := rulefile.Parse("f", []byte(text)); err != nil || !reflect.DeepEqual(actual, expected) {
			t.Errorf("%s: Parse = %+v, %v, expected %+v", name, actual, err, expected)
		}
	}
}

func buildAliasBomb() string {
	text := "x-0: &a0 [1, 1, 1, 1, 1, 1, 1, 1, 1, 1]\n"
	for i := 1; i < 30; i++ {
		text += fmt.Sprintf("x-%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 10))
	}
	return text + "rules: *a29"
}

var invalidFiles = []struct{ text, prefix, substring string }{
	{"# only a comment\n", "f: ", "is empty"},
	{"rules:\n", "f:1: rules: ", "expected a list"},
	{"- id: a\n", "f:1: rules: ", "starts with `rules:`"},
	{"domain: a\ndescriptors: []\n", "f:1: rules: ", "weir import envoy"},
	{"rules: []\nrules: []\n", "f:2: rules: ", "twice"},
	{"rules: []\ndefaults: {limit: 1}\n", "f:2: defaults: ", "unknown field"},
	{"version: 2\nrules: []\n", "f:1: version: ", "upgrade"},
	{fileWithoutLimit, "f:2: rules[0].limit: ", "missing"},
	{fileWithoutLimit + "    limit: 1M\n", "f:5: rules[0].limit: ", "ambiguous"},
	{fileWithoutLimit + "    limit: 1.000\n", "f:5: rules[0].limit: ", "write 1000 or 1"},
	{fileWithoutLimit + "    limit: 010\n", "f:5: rules[0].limit: ", "leading zero"},
	{fileWithoutLimit + "    limit: 1\n    limit: 2\n", "f:6: rules[0].limit: ", "twice"},
	{strings.Replace(canonicalFile, "1m", "1M", 1), "f:5: rules[0].window: ", "minutes or months"},
	{fileWithoutLimit + "    limit: 1\n    match:\n      tier: !free\n", "f:7: ", "tags are not supported"},
	{fileWithoutLimit + "    limit: 1\n    match:\n      a.b: x\n      a.b.c: []\n", "f:8: rules[0].match.a.b.c: ", "empty list"},
	{fileWithoutLimit + "    limit: 1\n    match: {tenant: *}\n", "f:6: ", "quote"},
	{fileWithoutLimit + "    limit: {{ .Limit }}\n", "f:5: ", "template"},
	{canonicalFile + "    except:\n      ip: nowhere\n", "f:8: rules[0].except[0].ip: ", "not an address"},
	{canonicalFile + "    overrides:\n    - {match: {ip: '::1'}, limit: 1}\n    - match: {ip: '::2'}\n      limit: -1\n", "f:10: rules[0].overrides[1].limit: ", "range"},
	{canonicalFile + "---\n" + canonicalFile, "f:9: rules[0].id: ", "the rule at f:2"},
	{"rules:\n- {id: a, scope: ip, limit: 1, window: 1s, replaces: b}\n- {id: b, scope: ip, limit: 1, window: 1s, replaces: a}", "f:3: rules[1].replaces: ", "cycle"},
	{"{\"rules\": [\n{\"id\": \"a\", \"limit\": 1, \"window\": \"1s\",\n\"scope\": \"all\"}]}", "f:3: rules[0].scope: ", "unknown"},
	{"rules:\n\t- id: a\n", "f:2: ", "spaces"},
	{canonicalFile + "    description: caf\xe9 au lait\n", "f:7: ", "UTF-8"},
	{"```yaml\n" + canonicalFile + "```\n", "f:1: ", "Markdown fence"},
	{"{\n// a note\n\"rules\": [{\"id\": 1}]}", "f:2: ", "comment with #"},
	{strings.Replace(canonicalFile, "id: ", "id:\u00a0", 1), "f:2: ", "no-break space"},
	{"rules: &a [*a]", "f:1: ", "inside the anchor"},
	{"rules: " + strings.Repeat("[", 200) + strings.Repeat("]", 200), "f:1: ", "100 levels"},
	{buildAliasBomb(), "f:7: ", "aliases expand"},
}

func TestParse_ErrorNamesFileLineAndField(t *testing.T) {
	for _, c := range invalidFiles {
		_, err := rulefile.Parse("f", []byte(c.text))
		fieldErrors, _ := errors.AsType[rulefile.Errors](err)
		if len(fieldErrors) != 1 || !strings.HasPrefix(err.Error(), c.prefix) || !strings.Contains(err.Error(), c.substring) {
			t.Errorf("%.200q\nerror = %v\nexpected %s… %s", c.text, err, c.prefix, c.substring)
		}
	}
}

func TestParseRule_SingleRule(t *testing.T) {
	if _, err := rulefile.ParseRule([]byte("id: a\nscope: ip\nlimit: 1\nwindow: soon\n")); err == nil || !strings.HasPrefix(err.Error(), "line 4: window: ") {
		t.Errorf("error = %v, expected one for window in line 4", err)
	}
	r, err := rulefile.ParseRule([]byte(canonicalFile))
	text, _ := rulefile.MarshalRule(r)
	if decoded, decodeErr := rulefile.ParseRule(text); err != nil || decodeErr != nil || decoded.Limit != 1000 || !decoded.Equal(r) {
		t.Errorf("round trip = %+v, %v, %v, expected %+v", decoded, err, decodeErr, r)
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range equivalentFiles {
		f.Add([]byte(text))
	}
	for _, c := range invalidFiles {
		f.Add([]byte(c.text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if rules, err := rulefile.Parse("f", data); err == nil {
			expectRoundTrip(t, rules)
		} else if err.Error() == "" {
			t.Fatal("the error is empty, expected a message")
		}
	})
}
