package rule

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"math/bits"
	"strings"
	"unicode"
	"unicode/utf8"
)

// pathOptions is a set of choices on which routers disagree. Each set gives one interpretation of a request's path.
// The zero value gives the primary interpretation, which is the one that is displayed.
type pathOptions uint8

// The last three must have the highest bits: the other options decide which segments are dot or empty segments, and
// [Subject.interpretEndpoint] enumerates the sets in ascending order while it discovers the relevant options.
const (
	keepParameters         pathOptions = 1 << iota // ";" is an ordinary character
	dropEncodedParameters                          // "%3B" starts a segment's parameters
	keepEncodedSlash                               // "%2F" is not a separator
	keepBackslash                                  // "\" is not a separator
	splitEncodedBackslash                          // "%5C" is a separator
	keepDotSegments                                // "." and ".." are ordinary segments
	keepEncodedDotSegments                         // so are "%2E" and "%2E%2E"
	keepEmptySegments                              // "//" encloses a segment that a wildcard matches, as in chi

	// literalOptions changes nothing but the encoding, dot segments and empty segments.
	literalOptions = keepParameters | keepBackslash
)

// maxPathAmbiguities bounds the options that are relevant to one path, and so the cost of matching it: at most
// 2^4 interpretations, or twice that with keepEmptySegments, which is not counted. A path that embeds an encoded URL with parameters has two.
const maxPathAmbiguities = 4

var ambiguousPathMessage = fmt.Sprintf(`the path is ambiguous: it has more than %d of ";", "%%3B", "%%2F", "\", "%%5C", `+
	"dot segments and encoded dot segments", maxPathAmbiguities)

// pathForm is one interpretation of a path, as written and with its letter case folded. Both have the same length.
type pathForm struct {
	text, folded string
	// keepsEmptySegments marks an interpretation that can make a limit apply, but need not match for a relaxation: an
	// accidental double slash must not cancel an exception.
	keepsEmptySegments bool
}

// NormalizePath returns a path without its query, percent-decoded once, with "." and ".." resolved, one leading
// slash, and no repeated or trailing slash.
func NormalizePath(path string) string { return formatInterpretation(path, literalOptions) }

// InterpretPath returns the distinct interpretations of a request target that have no empty segment, in its letter
// case, the primary one first. The error, a [FieldErrors], says that the path is too ambiguous.
func InterpretPath(target string) ([]string, error) {
	subject := Subject{Endpoint: target}
	if !subject.interpretEndpoint() {
		return nil, FieldErrorf(AttrEndpoint, "%s", ambiguousPathMessage)
	}
	var paths []string
	for _, path := range subject.paths {
		if !path.keepsEmptySegments {
			paths = append(paths, path.text)
		}
	}
	return paths, nil
}

func formatInterpretation(path string, options pathOptions) string {
	if path == "" || classifyPath(path)&needsInterpretation == 0 {
		return path
	}
	interpreted, _ := appendInterpretation(nil, extractPath(path), options)
	return string(interpreted)
}

// pathClass says which work a path needs before it can be matched.
type pathClass uint8

const (
	needsInterpretation pathClass = 1 << iota
	needsCaseFolding
	// specialAfterSlash marks the bytes that make an empty segment or a dot segment when they follow a slash.
	specialAfterSlash
)

var pathByteClasses = func() (classes [256]pathClass) {
	for c := range classes {
		switch {
		case strings.IndexByte(`%?#;\`, byte(c)) >= 0:
			classes[c] = needsInterpretation
		case c == '/' || c == '.':
			classes[c] = specialAfterSlash
		case 'A' <= c && c <= 'Z' || c >= utf8.RuneSelf:
			classes[c] = needsCaseFolding
		}
	}
	return classes
}()

// classifyPath scans a non-empty path once. It may report work that changes nothing, but never omits any.
func classifyPath(path string) pathClass {
	if path[0] != '/' || len(path) > 1 && path[len(path)-1] == '/' {
		return needsInterpretation
	}
	var class pathClass
	for i := 1; i < len(path); i++ {
		byteClass := pathByteClasses[path[i]]
		if byteClass == specialAfterSlash && path[i-1] == '/' {
			return needsInterpretation
		}
		class |= byteClass
	}
	return class
}

// interpretEndpoint fills s.paths with the distinct interpretations of s.Endpoint, and replaces s.Endpoint by the
// primary one. It returns false if the path has more than maxPathAmbiguities.
func (s *Subject) interpretEndpoint() bool {
	s.paths = s.paths[:0]
	var class pathClass
	if s.Endpoint != "" {
		if end := strings.IndexByte(s.Endpoint, '?'); end > 0 { // so that a query does not take the slow path
			s.Endpoint = s.Endpoint[:end]
		}
		class = classifyPath(s.Endpoint)
	}
	if class&needsInterpretation == 0 {
		s.paths = append(s.paths, pathForm{}) // filled in place, since copying a temporary takes 3% of a check
		form := &s.paths[0]
		form.text = s.Endpoint
		form.folded = s.Endpoint
		if class&needsCaseFolding != 0 {
			form.folded = s.retain(appendFoldedCase(s.buffer, s.Endpoint))
		}
		return true
	}
	path := extractPath(s.Endpoint)
	var relevant pathOptions
	for options := pathOptions(0); ; options = (options - relevant) & relevant { // the next subset of relevant
		grown, found := appendInterpretation(s.buffer, path, options)
		relevant |= found
		if bits.OnesCount8(uint8(relevant&^keepEmptySegments)) > maxPathAmbiguities {
			return false
		}
		s.addPath(s.retain(grown), options)
		if options == relevant {
			break
		}
	}
	s.Endpoint = s.paths[0].text
	return true
}

func (s *Subject) addPath(text string, options pathOptions) {
	for _, form := range s.paths {
		if form.text == text {
			return
		}
	}
	folded := text
	if mergeByteClasses(text)&needsCaseFolding != 0 {
		folded = s.retain(appendFoldedCase(s.buffer, text))
	}
	s.paths = append(s.paths, pathForm{text: text, folded: folded, keepsEmptySegments: options&keepEmptySegments != 0})
}

func mergeByteClasses(text string) (class pathClass) {
	for _, c := range []byte(text) {
		class |= pathByteClasses[c]
	}
	return class
}

// extractPath removes the query, the fragment, and the scheme and authority of an absolute request target.
func extractPath(target string) string {
	for i, c := range []byte(target) {
		if c == '?' || c == '#' {
			target = target[:i]
			break
		}
	}
	if strings.HasPrefix(target, "/") {
		return target
	}
	if scheme, rest, found := strings.Cut(target, "://"); found && !strings.Contains(scheme, "/") {
		_, target, _ = strings.Cut(rest, "/")
	}
	return target
}

// appendInterpretation appends the interpretation of path that options select. It also returns the options that
// are relevant to this path.
func appendInterpretation(out []byte, path string, options pathOptions) ([]byte, pathOptions) {
	start := len(out)
	var relevant pathOptions
	path = strings.TrimPrefix(strings.TrimRight(path, "/"), "/")
	for path != "" {
		isEmpty := path[0] == '/'
		segmentStart := len(out)
		var segment pathSegment
		out, segment = appendSegment(append(out, '/'), path, options)
		path = path[segment.length:]
		relevant |= segment.relevant

		switch name := viewString(out[segmentStart+1:]); name {
		case "":
			if isEmpty {
				relevant |= keepEmptySegments
			}
			if !isEmpty || options&keepEmptySegments == 0 {
				out = out[:segmentStart]
			}
		case ".", "..":
			keep := keepDotSegments
			if segment.encoded {
				keep = keepEncodedDotSegments
			}
			relevant |= keep
			if options&keep != 0 {
				break
			}
			out = out[:segmentStart]
			if name == ".." {
				out = out[:start+max(bytes.LastIndexByte(out[start:], '/'), 0)]
			}
		}
	}
	out = out[:start+len(bytes.TrimRight(out[start:], "/"))]
	if len(out) == start {
		out = append(out, '/')
	}
	return out, relevant
}

// pathSegment describes the input that appendSegment consumed.
type pathSegment struct {
	length   int  // in bytes, with the separator that ends it
	encoded  bool // its name contains a percent escape
	relevant pathOptions
}

// appendSegment appends the decoded name of the first segment of path.
func appendSegment(out []byte, path string, options pathOptions) ([]byte, pathSegment) {
	var segment pathSegment
	inParameters := false
	for segment.length < len(path) {
		c := path[segment.length]
		if c == '/' {
			segment.length++
			break
		}
		if pathByteClasses[c] != needsInterpretation && !inParameters {
			out = append(out, c) // an ordinary byte
			segment.length++
			continue
		}
		c, width := decodePathByte(path[segment.length:])
		segment.length += width
		option, isDelimiter := classifyDelimiter(c, width > 1, options)
		segment.relevant |= option
		switch {
		case isDelimiter && c != ';':
			return out, segment
		case isDelimiter || inParameters:
			inParameters = true
		case c == '/':
			out = append(out, "%2F"...)
		default:
			out = append(out, c)
			segment.encoded = segment.encoded || width > 1
		}
	}
	return out, segment
}

// classifyDelimiter reports whether c ends a segment's name under options, and which option decides that. c is not
// a literal slash, which always does.
func classifyDelimiter(c byte, encoded bool, options pathOptions) (option pathOptions, isDelimiter bool) {
	switch {
	case c == '/' && encoded:
		return keepEncodedSlash, options&keepEncodedSlash == 0
	case c == '\\' && encoded:
		return splitEncodedBackslash, options&splitEncodedBackslash != 0
	case c == '\\':
		return keepBackslash, options&keepBackslash == 0
	case c == ';' && encoded:
		return dropEncodedParameters, options&dropEncodedParameters != 0
	case c == ';':
		return keepParameters, options&keepParameters == 0
	}
	return 0, false
}

// decodePathByte returns the first decoded byte of text and the width of its encoding. Unlike url.PathUnescape it
// keeps a malformed escape, so that one cannot hide the rest of the path from a rule.
func decodePathByte(text string) (c byte, width int) {
	if text[0] == '%' && len(text) >= 3 {
		var decoded [1]byte
		if _, err := hex.Decode(decoded[:], []byte(text[1:3])); err == nil {
			return decoded[0], 3
		}
	}
	return text[0], 1
}

// appendFoldedCase appends text in lower case. It keeps a rune whose lower case has another UTF-8 length, so that
// an offset in the result is also an offset in text.
func appendFoldedCase(out []byte, text string) []byte {
	out = append(out, text...)
	folded := out[len(out)-len(text):]
	for i, r := range text {
		if r < utf8.RuneSelf {
			folded[i] = toLowerASCII(byte(r))
		} else if lower := unicode.ToLower(unicode.ToUpper(r)); lower != r && utf8.RuneLen(lower) == utf8.RuneLen(r) {
			utf8.EncodeRune(folded[i:], lower)
		}
	}
	return out
}
