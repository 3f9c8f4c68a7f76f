package rulefile_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/rule/rulefile"
)

var (
	fencedBlock = regexp.MustCompile("(?ms)^ *```(?:yaml|json)\n(.*?)^ *```")
	rulesField  = regexp.MustCompile(`(?m)^\s*(rules:|\{?\s*"rules":)`)
	windowField = regexp.MustCompile(`\bwindow"?:`)
	// curlRuleBody is the body of a curl that puts one rule.
	curlRuleBody = regexp.MustCompile(`/rules/[a-z0-9._-]+[\s"](?:[^'\n]|\\\n|'[^{][^']*')*'(\{[^']*\})'`)
)

func TestParse_AcceptsEveryRuleInManual(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*.md")
	top, _ := filepath.Glob("../../*.md")
	checked := 0
	for _, page := range append(pages, top...) {
		content, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		text := string(content)
		for _, at := range fencedBlock.FindAllStringSubmatchIndex(text, -1) {
			if block := text[at[2]:at[3]]; rulesField.MatchString(block) && windowField.MatchString(block) {
				checked++
				if _, err := rulefile.Parse(page, []byte(strings.Repeat("\n", strings.Count(text[:at[2]], "\n"))+block)); err != nil {
					t.Error(err)
				}
			}
		}
		for _, sent := range curlRuleBody.FindAllStringSubmatch(text, -1) {
			if err := validateRuleBody(sent[1]); err != nil {
				t.Errorf("%s: %s: %v", page, sent[1], err)
			}
		}
	}
	if checked == 0 {
		t.Error("found no rules in the manual")
	}
}

func validateRuleBody(body string) error {
	var r rule.Rule
	if err := r.UnmarshalJSON([]byte(body)); err != nil {
		return err
	}
	r.ID = "from-the-path"
	_, err := r.Normalize(nil)
	return err
}
