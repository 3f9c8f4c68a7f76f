package web

import (
	"net/url"
	"path"
	"strconv"
	"strings"
)

const (
	accountPath  = basePath + "/account"
	feedPath     = basePath + "/live"
	newRulePath  = basePath + "/new-rule"
	rollbackPath = basePath + "/rollback"
	signInPath   = basePath + "/sign-in"
	tokensPath   = basePath + "/tokens"
	welcomePath  = basePath + "/welcome"
)

// buildRuleURL does not escape id, because a valid rule id contains only URL-safe characters.
func buildRuleURL(id string) string { return rulesSection.url + "/" + id }

func buildOverridesURL(ruleID string) string { return buildRuleURL(ruleID) + "/overrides" }

// buildURL appends params, which alternate between names and values, to urlPath. Empty values are omitted.
func buildURL(urlPath string, params ...string) string {
	return buildURLWithQuery(urlPath, url.Values{}, params...)
}

// buildURLWithQuery is like buildURL, but starts from query, which it modifies.
func buildURLWithQuery(urlPath string, query url.Values, params ...string) string {
	for i := 0; i < len(params); i += 2 {
		query.Set(params[i], params[i+1])
	}
	for name := range query {
		if query.Get(name) == "" {
			query.Del(name)
		}
	}
	return (&url.URL{Path: urlPath, RawQuery: query.Encode()}).String()
}

// buildPageURL returns the URL of the current page with params replaced.
func (r request) buildPageURL(params ...string) string {
	return buildURLWithQuery(r.URL.Path, r.URL.Query(), params...)
}

// sanitizeRedirectURL returns the path and query of rawURL if the path is under basePath, and otherwise basePath.
func sanitizeRedirectURL(rawURL string) string {
	target, err := url.Parse(rawURL)
	if err != nil || !strings.HasPrefix(path.Clean(target.Path)+"/", basePath+"/") {
		return basePath
	}
	return buildURLWithQuery(path.Clean(target.Path), target.Query())
}

func formatInt[N int | int64](n N) string { return strconv.FormatInt(int64(n), 10) }

// buildRevisionURL returns the page of the history that starts with revision.
func buildRevisionURL(revision int64) string {
	return buildURL(historySection.url, "before", formatInt(revision+1)) + "#revision-" + formatInt(revision)
}

// buildRuleHistoryURL returns the history of one rule. Unlike the rule's own pages, it exists after a deletion.
func buildRuleHistoryURL(id string) string { return buildURL(historySection.url, "rule", id) }
