package limiter_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

func TestCheck_Namespaces(t *testing.T) {
	newRule := func(id, namespace string, replaces ...string) rule.Rule {
		return rule.Rule{ID: id, Namespace: namespace, Scope: rule.ScopeGlobal, Limit: 10, Window: "1h", Replaces: replaces}
	}
	// With the padding, the rules are indexed instead of scanned.
	for _, paddingCount := range []int{0, 10} {
		rules := []rule.Rule{newRule("global", ""), newRule("ads", "ads"), newRule("old", "search"), newRule("search", "search", "old", "global")}
		for i := range paddingCount {
			rules = append(rules, newRule(fmt.Sprint("padding-", i), fmt.Sprint("padding-", i)))
		}
		for _, test := range []struct {
			defaultNamespace string
			request          limiter.Request
			expected         []string
		}{
			{"", limiter.Request{}, []string{"global"}},
			{"", limiter.Request{Namespace: "unknown"}, []string{"global"}},
			{"", limiter.Request{Namespace: "search"}, []string{"global", "search"}},
			{"", limiter.Request{Attributes: []limiter.Attribute{{Name: "namespace", Value: "ads"}}}, []string{"global"}},
			{"ads", limiter.Request{}, []string{"ads", "global"}},
			{"ads", limiter.Request{Namespace: "search"}, []string{"global", "search"}},
		} {
			l := limiter.New(limiter.Config{Namespace: test.defaultNamespace})
			t.Cleanup(func() { _ = l.Close(t.Context()) })
			testenv.RequireNoError(t, l.SetRules(rules...))
			explanation, err := l.Explain(t.Context(), test.request)
			testenv.RequireNoError(t, err)
			var actual []string
			for _, verdict := range explanation.Rules {
				if verdict.Applies {
					actual = append(actual, verdict.Rule)
				}
			}
			slices.Sort(actual)
			if !slices.Equal(actual, test.expected) {
				t.Errorf("default %q, request %+v: applied rules = %q, expected %q", test.defaultNamespace, test.request, actual, test.expected)
			}
		}
	}
}

func TestCheck_RejectsInvalidNamespace(t *testing.T) {
	l := limiter.New(limiter.Config{})
	t.Cleanup(func() { _ = l.Close(t.Context()) })
	testenv.RequireNoError(t, l.SetRules())
	for namespace, isValid := range map[string]bool{
		"0pay.eu_1-a": true, strings.Repeat("a", 63): true, strings.Repeat("a", 64): false, "Pay": false, "pay ": false, "-pay": false,
	} {
		_, err := l.Check(t.Context(), limiter.Request{Namespace: namespace})
		requestError, isRejected := errors.AsType[*limiter.RequestError](err)
		if isRejected == isValid || isRejected && requestError.Field != "namespace" {
			t.Errorf("namespace %q: error = %v, expected valid = %t", namespace, err, isValid)
		}
	}
}
