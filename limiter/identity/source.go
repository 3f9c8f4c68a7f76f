package identity

import (
	"fmt"
	"net/textproto"
	"net/url"
	"regexp"
	"strings"
)

// Source is the part of a request from which a value is read. The zero value reads nothing.
type Source struct {
	kind sourceKind
	// name is that of the header, cookie, query parameter, claim or field, or the value of a constant.
	name string
	// aliases are a header's name with underscores for some of its dashes.
	aliases []string
	// prefix has the path segments that precede the value.
	prefix []string
}

type sourceKind uint8

const (
	kindNone sourceKind = iota
	kindAuthorization
	kindBearer
	kindBasicUser
	kindHeader
	kindClientHeader
	kindCookie
	kindQuery
	kindPath
	kindConst
	kindClaim
	kindJSON
)

// Authorization is the credential of an Authorization header with the scheme Bearer, Basic, Token or ApiKey.
func Authorization() Source { return Source{kind: kindAuthorization} }

// Bearer is the token in "Authorization: Bearer".
func Bearer() Source { return Source{kind: kindBearer} }

// BasicUser is the user name in "Authorization: Basic". The password is not verified.
func BasicUser() Source { return Source{kind: kindBasicUser} }

// Header is a header that a trusted proxy sets. From any other peer it is ignored, except as a key.
func Header(name string) Source {
	return Source{kind: kindHeader, name: textproto.CanonicalMIMEHeaderKey(name), aliases: listAliases(name)}
}

// listAliases returns the other names that CGI, and so PHP, WSGI and Rack, map to the same variable.
func listAliases(name string) []string {
	const maxSpellings = 64 // all those of a name with six dashes
	spellings := []string{name}
	for i := range name {
		if name[i] == '-' && len(spellings) < maxSpellings {
			for _, spelling := range spellings {
				spellings = append(spellings, textproto.CanonicalMIMEHeaderKey(spelling[:i]+"_"+spelling[i+1:]))
			}
		}
	}
	return spellings[1:]
}

// ClientHeader is a header that is read from any peer. Use it for values that your service verifies.
func ClientHeader(name string) Source {
	source := Header(name)
	source.kind = kindClientHeader
	return source
}

// Cookie is the value of a cookie, unquoted and percent-decoded.
func Cookie(name string) Source { return Source{kind: kindCookie, name: name} }

// Query is the value of a query parameter.
func Query(name string) Source { return Source{kind: kindQuery, name: name} }

// PathAfter is the segment that follows prefix, in which * matches any one segment and letter case is ignored.
func PathAfter(prefix string) Source {
	return Source{kind: kindPath, prefix: strings.FieldsFunc(prefix, func(r rune) bool { return r == '/' })}
}

// Const is the same value for every request.
func Const(value string) Source { return Source{kind: kindConst, name: value} }

// Claim is a claim of a bearer JWT that [Config.JWT] has verified. A nested claim is named parent.child.
func Claim(name string) Source { return Source{kind: kindClaim, name: name} }

// JSONField is a top-level field of a request body that implements [JSONBody], as those in limiterd's proxy do.
func JSONField(name string) Source { return Source{kind: kindJSON, name: name} }

var (
	// tokenPattern matches the name of a header or a cookie (RFC 9110, token).
	tokenPattern = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$")
	pathPattern  = regexp.MustCompile(`^(/(?:[^/{}]+/)*)\{\w*\}$`)
)

// UnmarshalText parses a source as limiterd's flags write it, such as bearer or header:X-Tenant.
func (s *Source) UnmarshalText(text []byte) error {
	kindName, argument := splitSource(text)
	switch {
	case kindName == "" && argument == "":
		*s = Source{}
	case kindName == "authorization" && argument == "":
		*s = Authorization()
	case kindName == "bearer" && argument == "":
		*s = Bearer()
	case kindName == "basic-user" && argument == "":
		*s = BasicUser()
	case kindName == "header" && tokenPattern.MatchString(argument):
		*s = Header(argument)
	case kindName == "client-header" && tokenPattern.MatchString(argument):
		*s = ClientHeader(argument)
	case kindName == "cookie" && tokenPattern.MatchString(argument):
		*s = Cookie(argument)
	case kindName == "query" && argument != "":
		*s = Query(argument)
	case kindName == "path" && pathPattern.MatchString(argument):
		*s = PathAfter(pathPattern.FindStringSubmatch(argument)[1])
	case kindName == "const" && argument != "":
		*s = Const(argument)
	case kindName == "jwt" && argument != "":
		*s = Claim(argument)
	case kindName == "json" && argument != "":
		*s = JSONField(argument)
	default:
		return fmt.Errorf("%q is not a source: write authorization, bearer, basic-user, header:NAME, client-header:NAME, "+
			"cookie:NAME, query:NAME, path:/PREFIX/{}, jwt:CLAIM, json:FIELD or const:VALUE", text)
	}
	return nil
}

func splitSource(text []byte) (kindName, argument string) {
	kindName, argument, _ = strings.Cut(strings.TrimSpace(string(text)), ":")
	return kindName, strings.TrimSpace(argument)
}

// valueSet holds the first two distinct values that a request has for one attribute.
type valueSet struct {
	first, second string
	hasMore       bool
}

func (v *valueSet) add(value string) {
	switch {
	case value == "" || value == v.first || value == v.second:
	case v.first == "":
		v.first = value
	case v.second == "":
		v.second = value
	default:
		v.hasMore = true
	}
}

func (v *valueSet) addHeaders(call *Call, names ...string) {
	for _, name := range names {
		if name == "Host" { // servers keep it apart from the other headers
			v.add(normalizeHost(call.Host))
			continue
		}
		for _, value := range call.Headers.Values(name) {
			v.add(strings.TrimSpace(value))
		}
	}
}

func (v *valueSet) addAuthorization(call *Call, parse func(authorization string) string) {
	for _, value := range call.Headers.Values("Authorization") {
		v.add(parse(value))
	}
}

// collectKeys is collectValues for a key. The client sends its own key, so every alias of a header counts.
func (s *Source) collectKeys(call *Call, keys *valueSet) {
	s.collectValues(call, keys)
	if s.kind == kindHeader {
		keys.addHeaders(call, s.aliases...)
	}
}

// collectValues adds every value, because an upstream may use the first of a repeated field or the last.
func (s *Source) collectValues(call *Call, values *valueSet) {
	switch s.kind {
	case kindNone:
	case kindAuthorization:
		values.addAuthorization(call, ParseCredential)
	case kindBearer:
		values.addAuthorization(call, ParseBearerToken)
	case kindBasicUser:
		values.addAuthorization(call, parseBasicUser)
	case kindHeader:
		values.addHeaders(call, s.name)
	case kindClientHeader:
		values.addHeaders(call, s.name)
		values.addHeaders(call, s.aliases...)
	case kindCookie:
		s.collectCookies(call, values)
	case kindQuery:
		s.collectQueryValues(call.Target, values)
	case kindPath:
		s.collectPathValues(call.Target, values)
	case kindConst:
		values.add(s.name)
	case kindJSON:
		if body, isParsed := call.body.(JSONBody); isParsed {
			for _, value := range body.FieldValues(s.name) {
				values.add(value)
			}
		}
	case kindClaim:
		for _, authorization := range call.Headers.Values("Authorization") {
			values.add(call.tokens.verifyToken(ParseBearerToken(authorization)).findClaim(s.name))
		}
	}
}

// collectCookies does not use [net/http.ParseCookie], which rejects a whole header for one malformed
// cookie that an upstream would skip.
func (s *Source) collectCookies(call *Call, values *valueSet) {
	for _, line := range call.Headers.Values("Cookie") {
		for pair := range strings.SplitSeq(line, ";") {
			if name, value, _ := strings.Cut(pair, "="); strings.TrimSpace(name) == s.name {
				values.add(decodeOrKeep(url.PathUnescape, strings.Trim(value, " \t\"")))
			}
		}
	}
}

func (s *Source) collectQueryValues(target string, values *valueSet) {
	_, query, _ := strings.Cut(target, "?")
	isSeparator := func(r rune) bool { return r == '&' || r == ';' || r == '#' } // each ends a value for some upstreams
	for pair := range strings.FieldsFuncSeq(query, isSeparator) {
		if name, value, _ := strings.Cut(pair, "="); decodeOrKeep(url.QueryUnescape, name) == s.name {
			values.add(decodeOrKeep(url.QueryUnescape, value))
		}
	}
}

// decodeOrKeep returns text unchanged if decode rejects it.
func decodeOrKeep(decode func(string) (string, error), text string) string {
	if decoded, err := decode(text); err == nil {
		return decoded
	}
	return text
}
