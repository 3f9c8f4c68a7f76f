package protocol

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

// SubjectSeparator joins the attribute values in [Sample.Subject].
const SubjectSeparator = " / "

// The attributes of an Envoy descriptor, as package rule/envoy names them: envoy.keys lists the keys of its
// entries, and envoy.1, envoy.2, … hold the entries whose key cannot be an attribute name, such as a repeated one.
const (
	envoyPrefix        = "envoy."
	envoyKeysAttribute = envoyPrefix + "keys"
)

var (
	// envoyKeyPattern matches one key of envoy.keys, with its comma. A backslash escapes the next character.
	envoyKeyPattern = regexp.MustCompile(`(?s)((?:\\.|[^\\,])*),`)
	// urlPattern matches the start of an absolute URL, of a path, or of any word with ?name= or ;name= in it.
	urlPattern = regexp.MustCompile(`^(?:[a-zA-Z][a-zA-Z0-9+.-]*://|/|[^\s?;]*[?;][^\s=]*=)`)
	// userInfoPattern matches a URL up to the end of its user name and password.
	userInfoPattern = regexp.MustCompile(`^([^/]*//)[^/]*@`)
	// pathParametersPattern matches the parameters of one path segment.
	pathParametersPattern = regexp.MustCompile(`(?i)(?:;|%3b)[^/]*`)
)

// Redactor removes secrets from requests before they are sent, stored or displayed. Workers apply it to their
// samples, and servers apply it again, because an older worker may not have. It is idempotent, immutable,
// and safe for concurrent use. A nil Redactor removes every custom attribute.
type Redactor struct {
	secret         rule.Secret
	usedAttributes map[string]bool
}

// NewRedactor returns a redactor that keeps the custom attributes that the rules of set use, and fingerprints
// credentials with its secret.
func NewRedactor(set *rule.Set) *Redactor {
	r := &Redactor{secret: set.Secret, usedAttributes: map[string]bool{}}
	for i := range set.Rules {
		r.addUsedAttributes(&set.Rules[i])
	}
	return r
}

func (r *Redactor) addUsedAttributes(source *rule.Rule) {
	addMatch := func(match rule.Match) {
		for name := range match {
			r.usedAttributes[name] = true
		}
	}
	addMatch(source.Match)
	for _, exception := range source.Except {
		addMatch(exception)
	}
	for _, cost := range source.Costs {
		addMatch(cost.Match)
	}
	for name := range source.OverrideAttributes() {
		r.usedAttributes[name] = true
	}
	for _, ranking := range source.Priorities {
		addMatch(ranking.Match)
	}
	for _, name := range source.Per {
		r.usedAttributes[name] = true
	}
	if source.Share != nil {
		r.usedAttributes[source.Share.By] = true
	}
}

// RedactSample redacts the subject and the request of sample.
func (r *Redactor) RedactSample(sample *Sample) {
	sample.Subject = RedactSubject(sample.Subject, sample.Request.Attributes)
	sample.Request = r.RedactRequest(sample.Request)
}

// RedactRequest returns request without the custom attributes that no rule uses, with fingerprints in place
// of credentials, and without the query and parameters of its endpoint and of URL values. It leaves
// request.Key, which is never encoded.
func (r *Redactor) RedactRequest(request limiter.Request) limiter.Request {
	var kept []rule.Attribute
	for _, attribute := range request.Attributes {
		if r == nil || !r.usedAttributes[attribute.Name] {
			continue
		}
		if isRawCredential(attribute, request.Attributes) {
			attribute.Value = r.secret.Fingerprint(attribute.Value)
		}
		attribute.Value = redactIfURL(attribute.Value)
		kept = append(kept, attribute)
	}
	request.Attributes = kept
	request.Endpoint = RedactURL(request.Endpoint)
	return request
}

// RedactSubject masks the credentials and redacts the URLs in a [Sample.Subject]. attributes are those of the
// unredacted request that the subject was built from.
func RedactSubject(subject string, attributes []rule.Attribute) string {
	const separator = SubjectSeparator
	for _, attribute := range attributes {
		if strings.Contains(subject, attribute.Value) && isRawCredential(attribute, attributes) {
			masked := strings.ReplaceAll(separator+subject+separator, separator+attribute.Value+separator, separator+rule.MaskKey(attribute.Value)+separator)
			subject = masked[len(separator) : len(masked)-len(separator)]
		}
	}
	values := strings.Split(subject, separator)
	for i, value := range values {
		values[i] = redactIfURL(value)
	}
	return strings.Join(values, separator)
}

// WithoutCredentials returns attributes without credentials and with redacted URLs, whether or not a rule
// uses them. It is for requests that an operator entered, where samples use a [Redactor].
func WithoutCredentials(attributes []rule.Attribute) (kept []rule.Attribute) {
	for _, attribute := range attributes {
		if !isRawCredential(attribute, attributes) {
			kept = append(kept, rule.Attribute{Name: attribute.Name, Value: redactIfURL(attribute.Value)})
		}
	}
	return kept
}

// isRawCredential reports whether attribute, one of all, holds a secret and not its fingerprint.
func isRawCredential(attribute rule.Attribute, all []rule.Attribute) bool {
	if _, isFingerprint := rule.ParseFingerprint(attribute.Value); isFingerprint || attribute.Value == "" {
		return false
	}
	return rule.IsCredential(attribute.Name) || rule.IsCredential(findEnvoyKey(attribute.Name, all))
}

// findEnvoyKey returns the descriptor key of a positional attribute such as envoy.2, or "" for any other name.
func findEnvoyKey(name string, all []rule.Attribute) string {
	digits, isEnvoy := strings.CutPrefix(name, envoyPrefix)
	if !isEnvoy {
		return ""
	}
	position, err := strconv.Atoi(digits)
	keysIndex := slices.IndexFunc(all, func(a rule.Attribute) bool { return a.Name == envoyKeysAttribute })
	if err != nil || keysIndex < 0 {
		return ""
	}
	keys := envoyKeyPattern.FindAllStringSubmatch(all[keysIndex].Value+",", -1)
	if position < 1 || position > len(keys) {
		return ""
	}
	return keys[position-1][1]
}

func redactIfURL(value string) string {
	if strings.ContainsAny(value, "?#;%@") && urlPattern.MatchString(value) {
		return RedactURL(value)
	}
	return value
}

// RedactURL removes the query, fragment, user information and ;parameters from a URL or path.
func RedactURL(url string) string {
	if end := strings.IndexAny(url, "?#"); end >= 0 {
		url = url[:end]
	}
	if !strings.ContainsAny(url, ";%@") {
		return url
	}
	url = userInfoPattern.ReplaceAllString(url, "$1")
	return pathParametersPattern.ReplaceAllString(url, "")
}
