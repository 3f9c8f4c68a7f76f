package rule

import (
	"cmp"
	"maps"
	"mime"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-faster/jx"
	"golang.org/x/net/http/httpguts"
)

// Limits of a [Response]. With Weir's own, its headers fit the 4 KiB that nginx buffers. Its body has up to MaxTextBytes.
const (
	MaxResponseHeaders     = 16
	MaxResponseHeaderBytes = 2048 // all names and values
)

// Response replaces the standard rejection that an end client gets. Body and the values of Headers may have
// placeholders, such as {{retry_after}}. The kong tags define the flags of a worker's default.
type Response struct {
	// Status is 429 when zero.
	Status  int               `json:"status,omitzero" placeholder:"CODE" help:"The status of a rejection, from 400 to 599 (default: 429)."`
	Headers map[string]string `json:"headers,omitempty" name:"header" mapsep:"none" placeholder:"NAME=VALUE" help:"A header of a rejection."`
	// ContentType, when empty, is JSON if Body is, and otherwise plain text.
	ContentType string `json:"content_type,omitempty" placeholder:"TYPE" help:"The type of --response-body (default: JSON if it is, else plain text)."`
	// Body is the standard one when empty.
	Body string `json:"body,omitempty" placeholder:"TEXT" help:"The body of a rejection, with placeholders such as {{retry_after}}."`
}

// ResponseValues are the values of the placeholders. Each is a number or consists of the characters of an id, so
// none needs escaping in a header, JSON, HTML or a URL.
type ResponseValues struct {
	RetryAfterSeconds, ResetSeconds, Limit, Remaining int64
	Rule, Reason                                      string
	Scope                                             Scope
}

var (
	placeholderNames   = []string{"retry_after", "limit", "remaining", "reset", "rule", "scope", "reason"}
	placeholderPattern = regexp.MustCompile(`\{\{\s*(\w+)\s*\}\}`)
	// reservedHeaderPattern matches the headers that frame a message, and those that Weir sets itself.
	reservedHeaderPattern = regexp.MustCompile(`(?i)^(content-(length|type|encoding)|transfer-encoding|connection|keep-alive|` +
		`upgrade|trailer|te|retry-after|ratelimit(-.*)?|access-control-.*|weir-.*)$`)
)

func (v *ResponseValues) formatPlaceholder(name string) (text string, exists bool) {
	switch name {
	case "retry_after":
		return strconv.FormatInt(v.RetryAfterSeconds, 10), true
	case "limit":
		return strconv.FormatInt(v.Limit, 10), true
	case "remaining":
		return strconv.FormatInt(v.Remaining, 10), true
	case "reset":
		return strconv.FormatInt(v.ResetSeconds, 10), true
	case "rule":
		return v.Rule, true
	case "scope":
		return string(v.Scope), true
	case "reason":
		return v.Reason, true
	}
	return "", false
}

func (v *ResponseValues) expandPlaceholders(template string) string {
	return placeholderPattern.ReplaceAllStringFunc(template, func(placeholder string) string {
		text, _ := v.formatPlaceholder(strings.Trim(placeholder, "{} \t\n\f\r"))
		return text
	})
}

// Render fills in the placeholders and the defaults of Status and ContentType. An empty Body stays empty.
func (r Response) Render(values ResponseValues) Response {
	r.Status = cmp.Or(r.Status, http.StatusTooManyRequests)
	r.Headers = maps.Clone(r.Headers)
	for name, value := range r.Headers {
		r.Headers[name] = values.expandPlaceholders(value)
	}
	r.Body = values.expandPlaceholders(r.Body)
	switch {
	case r.ContentType != "":
	case r.Body == "" || jx.Valid([]byte(r.Body)):
		r.ContentType = "application/json"
	default:
		r.ContentType = "text/plain; charset=utf-8"
	}
	return r
}

// Normalize validates r, as [Rule.Normalize] does. It returns nil if r changes nothing.
func (r Response) Normalize() (*Response, error) {
	var n normalizer
	normalized := n.normalizeResponse(r)
	return finishNormalization(&n, normalized)
}

func (n *normalizer) normalizeResponse(r Response) *Response {
	if r.Status != 0 && (r.Status < 400 || r.Status > 599) {
		n.failField("status", "%d is out of range: use 400 to 599, which every gateway takes as a rejection", r.Status)
	}
	n.inField("headers", func() { r.Headers = n.normalizeResponseHeaders(r.Headers) })
	r.ContentType = strings.TrimSpace(r.ContentType)
	var mediaType string
	n.inField("content_type", func() { mediaType = n.parseContentType(&r) })
	n.inField("body", func() { n.validateResponseBody(r.Body, mediaType) })
	if r.Status == 0 && r.Headers == nil && r.Body == "" {
		return nil
	}
	return &r
}

func (n *normalizer) normalizeResponseHeaders(headers map[string]string) map[string]string {
	if len(headers) == 0 || !n.validateCount(len(headers), MaxResponseHeaders, "headers") {
		return nil
	}
	normalized := map[string]string{}
	byteCount := 0
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		value := strings.TrimSpace(headers[name])
		canonicalName := http.CanonicalHeaderKey(name)
		n.inField(name, func() {
			switch {
			case !httpguts.ValidHeaderFieldName(name):
				n.fail("not a header name: use letters, digits and hyphens")
			case reservedHeaderPattern.MatchString(name):
				n.fail("Weir sets this header itself: remove it")
			case normalized[canonicalName] != "":
				n.fail("given twice: keep one")
			case value == "":
				n.fail("has no value: give one, or remove it")
			case n.validateText(value, MaxResponseHeaderBytes):
				n.validatePlaceholders(value)
			}
		})
		normalized[canonicalName] = value
		byteCount += len(name) + len(value)
	}
	n.validateCount(byteCount, MaxResponseHeaderBytes, "bytes")
	return normalized
}

// parseContentType returns the media type without its parameters.
func (n *normalizer) parseContentType(r *Response) string {
	if r.ContentType == "" || !n.validateText(r.ContentType, MaxNameBytes) {
		return ""
	}
	mediaType, _, err := mime.ParseMediaType(r.ContentType)
	if err != nil || !strings.Contains(mediaType, "/") {
		n.fail("%q is not a media type: write one like application/json or text/html", r.ContentType)
	} else if r.Body == "" {
		n.fail("has no effect without body: add one, or remove it")
	}
	return mediaType
}

func (n *normalizer) validateResponseBody(body, mediaType string) {
	n.validateMultilineText(body)
	if body == "" || !n.validatePlaceholders(body) {
		return
	}
	example := ResponseValues{Rule: "rule", Reason: "limit", Scope: ScopeKey}
	isJSON := mediaType == "application/json" || strings.HasSuffix(mediaType, "+json")
	if isJSON && !jx.Valid([]byte(example.expandPlaceholders(body))) {
		n.fail("not valid JSON, as content_type requires: {{rule}}, {{scope}} and {{reason}} need quotes")
	}
}

func (n *normalizer) validatePlaceholders(template string) bool {
	for _, match := range placeholderPattern.FindAllStringSubmatch(template, -1) {
		if name := match[1]; !slices.Contains(placeholderNames, name) {
			n.fail("{{%s}} is unknown: %s", truncateText(name), SuggestName(name, placeholderNames))
			return false
		}
	}
	return true
}

var responseSpec = newObjectSpec[Response]("a mapping with status, headers, content_type or body", nil)

func readResponse(r *jsonReader) *Response {
	response := new(Response)
	r.readFields(responseSpec, func(name string) {
		switch name {
		case "status":
			response.Status = int(r.readInteger())
		case "headers":
			response.Headers = readHeaders(r)
		case "content_type":
			response.ContentType = r.readString()
		case "body":
			response.Body = r.readScalar()
		}
	})
	return response
}

func readHeaders(r *jsonReader) map[string]string {
	headers := map[string]string{}
	r.readEntries("a mapping of header names to values", func(name string) {
		r.inField(name, func() {
			if _, isRepeated := headers[name]; isRepeated {
				r.fail("given twice: keep one")
			}
			headers[name] = r.readScalar()
		})
	})
	return headers
}

func buildResponseSchema() schema {
	return newObjectSchema(map[string]schema{
		"status":       newRangeSchema("integer", 400, 599).withDescription("The default is 429."),
		"headers":      newMapSchema(schema{AnyOf: []schema{textSchema, {Type: "number"}, {Type: "boolean"}}}),
		"content_type": nameSchema.withDescription("The default is application/json if the body is JSON, and otherwise text/plain."),
		"body": schema{Type: "string", MaxLength: MaxTextBytes}.
			withDescription("Text with the placeholders {{" + strings.Join(placeholderNames, "}}, {{") + "}}."),
	}).withDescription("What an end client gets in place of the standard 429.")
}

func (r *Rule) describeResponse() string {
	if r.Response == nil {
		return ""
	}
	return " A rejected client gets a custom " + strconv.Itoa(cmp.Or(r.Response.Status, http.StatusTooManyRequests)) + " response."
}
