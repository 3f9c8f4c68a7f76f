package web

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/go-chi/chi/v5"

	"github.com/weir-limiter/weir/server/fleet"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/web/internal/ui"
)

const (
	namespaceCookie = "weir_namespace"
	namespacePath   = basePath + "/namespace"
)

var (
	// switchedPatterns are the pages that show only the namespace that the switcher selects.
	switchedPatterns = buildPatterns(`/rules /history /rollback /decisions /usage /usage.csv /find /subject /bans`)
	// namespacedPatterns are all the pages that a namespaced principal may request. Any other gives 403.
	namespacedPatterns = slices.Concat(switchedPatterns, []string{basePath}, buildPatterns(`
		/rules/{id} /rules/{id}/history /rules/{id}/demand /rules/{id}/overrides /rules/{id}/overrides/search
		/rules/{id}/enforce /rules/{id}/discard /rules/{id}/restore /rules/{id}/delete
		/new-rule /new-rule/preview /rules/{id}/edit /rules/{id}/edit/preview
		/explain /reset /measure /bans/{id}/lift /tokens /account /namespace /sign-out`))
)

func buildPatterns(paths string) (patterns []string) {
	for path := range strings.FieldsSeq(paths) {
		patterns = append(patterns, basePath+path)
	}
	return patterns
}

// readSelectedNamespace returns the switcher's choice, or "" for all. It ignores a choice that the switcher no longer
// offers, which could not be undone.
func readSelectedNamespace(r request) string {
	selected := readCookie(r.Request, namespaceCookie)
	if selected == "" || !slices.ContainsFunc(r.namespaceOptions, func(option ui.Option) bool { return option.Value == selected }) {
		return ""
	}
	return selected
}

// listNamespaceOptions returns the switcher's options, or nil if there is no choice.
func (c *console) listNamespaceOptions(r request) []ui.Option {
	namespaces := c.service.ListNamespaces(r.principal)
	if len(namespaces) == 0 || len(r.principal.Namespaces) == 1 {
		return nil
	}
	options := ui.BuildOptions("(all)", namespaces...)
	if !r.principal.IsNamespaced() {
		options = append(options, ui.Option{Value: model.NoNamespace, Label: "(none)"})
	}
	return options
}

// restrictToNamespaces rejects a page that is not available to r's principal, and applies the switcher's choice.
func (c *console) restrictToNamespaces(r request) (_ request, err error) {
	pattern := c.router.Find(chi.NewRouteContext(), r.Method, cmp.Or(r.URL.RawPath, r.URL.Path))
	if pattern != "" && !slices.Contains(namespacedPatterns, pattern) {
		return r, r.principal.RequireGlobal()
	}
	if r.namespace == "" || !slices.Contains(switchedPatterns, pattern) {
		return r, nil
	}
	if r.principal, err = r.principal.SelectNamespace(r.namespace); err != nil {
		return r, err
	}
	r.fleet, err = c.service.GetTrafficView(r.principal)
	return r, err
}

func (c *console) switchNamespace(w http.ResponseWriter, r request) error {
	setCookie(w, r.Request, namespaceCookie, r.PostForm.Get("namespace"), browserCookieTTL)
	nextURL := rulesSection.url
	listPaths := []string{historySection.url, decisionsSection.url, usageSection.url, bansSection.url}
	if previousPath, _, _ := strings.Cut(sanitizeRedirectURL(r.Referer()), "?"); slices.Contains(listPaths, previousPath) {
		nextURL = previousPath
	}
	http.Redirect(w, r.Request, nextURL, http.StatusSeeOther)
	return nil
}

// getDefaultNamespace returns the namespace that prefills the forms for a new rule or token.
func (r request) getDefaultNamespace() string {
	if r.namespace != "" && r.namespace != model.NoNamespace {
		return r.namespace
	}
	if r.principal.IsNamespaced() {
		return r.principal.Namespaces[0]
	}
	return ""
}

// isNamespacedSession reports whether the session itself is restricted, and not only by the switcher.
func (r request) isNamespacedSession() bool { return r.wholeFleet == (fleet.View{}) }

// getRolloutURL returns the Workers page or, for a session that may not open it, the history of a rule.
func (r request) getRolloutURL(ruleID string) string {
	if r.isNamespacedSession() {
		return buildRuleURL(ruleID) + "/history"
	}
	return workersSection.url
}

func (r request) describeVisibleRules() string {
	if r.principal.IsNamespaced() {
		return "the rules of namespace " + r.principal.Namespaces.String()
	}
	return "every rule"
}

// parseNamespaces splits a form field at commas and spaces.
func parseNamespaces(text string) model.Namespaces {
	return slices.Collect(strings.FieldsSeq(strings.ReplaceAll(text, ",", " ")))
}
