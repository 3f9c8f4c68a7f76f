package identity

import (
	"net/url"
	"strings"

	"github.com/weir-limiter/weir/rule"
)

// redactedSegment replaces a key in the endpoint, which is displayed and stored.
const redactedSegment = "-"

// collectPathValues adds the segment after s.prefix in every interpretation of the path, because the
// upstream's router may use any of them.
func (s *Source) collectPathValues(target string, values *valueSet) {
	// An ordinary path is its own only interpretation, and InterpretPath would allocate.
	if path, _, _ := strings.Cut(target, "?"); !strings.ContainsAny(path, `%;\`) && rule.NormalizePath(path) == path {
		values.add(s.findSegment(path))
		return
	}
	paths, _ := rule.InterpretPath(target) // the limiter rejects a path that is too ambiguous
	for _, path := range paths {
		values.add(s.findSegment(path))
	}
}

// findSegment returns the segment after s.prefix in an interpreted path, or "". It ends the segment at the first
// delimiter of any interpretation, so that "acme;v=1" and "acme%2Fweb" have the one value "acme".
func (s *Source) findSegment(path string) string {
	rest := strings.TrimPrefix(path, "/")
	for _, expected := range s.prefix {
		var segment string
		segment, rest, _ = strings.Cut(rest, "/")
		if expected != "*" && !strings.EqualFold(segment, expected) {
			return ""
		}
	}
	value, _, _ := cutAtDelimiter(rest)
	return value
}

// cutAtDelimiter splits path around the first character, plain or percent-encoded, at which some router ends a segment.
func cutAtDelimiter(path string) (token, delimiter, rest string) {
	for i := range len(path) {
		for _, delimiter := range [...]string{"/", ";", `\`, "%2F", "%3B", "%5C"} {
			if end := i + len(delimiter); path[i] == delimiter[0] && end <= len(path) && strings.EqualFold(path[i:end], delimiter) {
				return path[:i], path[i:end], path[end:]
			}
		}
	}
	return path, "", ""
}

// redactPath replaces the segment that s reads by redactedSegment, and leaves the rest of the path as it was
// sent. It returns false if some interpretation of the result still has another value there.
func (s *Source) redactPath(target string) (redacted string, ok bool) {
	var keys valueSet
	s.collectPathValues(target, &keys)
	if keys.first == "" {
		return target, true
	}
	path, _, _ := strings.Cut(target, "?")
	segmentIndex := 0
	for rest := path; rest != ""; {
		start := len(path) - len(rest)
		var token string
		token, _, rest = cutAtDelimiter(rest)
		if segmentIndex >= len(s.prefix) && decodeOrKeep(url.PathUnescape, token) == keys.first {
			redacted = path[:start] + redactedSegment + path[start+len(token):]
			break
		}
		if token != "" {
			segmentIndex++
		}
	}
	var remaining valueSet
	s.collectPathValues(redacted, &remaining)
	return redacted, remaining == valueSet{first: redactedSegment}
}
