// Package llm meters the calls of OpenAI's and Anthropic's APIs that pass through the proxy. It estimates a request's
// tokens, reads the actual usage from the response, and writes errors in the provider's format. Of a request's text
// it keeps only the name of the model.
package llm

import (
	"net/http"
	"regexp"
	"strings"

	"github.com/weir-limiter/weir/rule"
)

// API is the format of a request and its response. The zero value is any call that is not metered.
type API uint8

const (
	// chatAPI includes the legacy completions, which report usage in the same way.
	chatAPI API = iota + 1
	responsesAPI
	embeddingsAPI
	messagesAPI
)

// apiPatterns match the end of a path, because base URLs differ. Messages need their version, since OpenAI's
// threads have messages too.
var apiPatterns = []struct {
	api     API
	pattern *regexp.Regexp
}{
	{chatAPI, regexp.MustCompile(`/completions$`)},
	{responsesAPI, regexp.MustCompile(`/responses(/compact)?$`)},
	{embeddingsAPI, regexp.MustCompile(`/embeddings$`)},
	{messagesAPI, regexp.MustCompile(`(^|/v1)/messages$`)},
}

// FindAPI considers every interpretation of target, the path as it was sent, as rules do.
func FindAPI(method, target string) API {
	if !strings.EqualFold(method, http.MethodPost) {
		return 0
	}
	paths, _ := rule.InterpretPath(target) // the check rejects a path that is too ambiguous
	for _, path := range paths {
		path = strings.ToLower(strings.TrimRight(path, "/"))
		for _, candidate := range apiPatterns {
			if candidate.pattern.MatchString(path) {
				return candidate.api
			}
		}
	}
	return 0
}
