package rule

import (
	"slices"
	"testing"
)

var testSecret = SecretFrom("matching")

// fataler is the part of testing.TB that rapid.T also has.
type fataler interface{ Fatalf(string, ...any) }

// compileRuleMatch completes r to a valid rule, and compiles its match.
func compileRuleMatch(t fataler, r Rule) Matcher {
	r.ID, r.Scope, r.Limit, r.Window = "r", ScopeGlobal, 1, "1s"
	normalized, err := r.Normalize(&testSecret)
	if err != nil {
		t.Fatalf("Normalize(%v): %v", r.Match, err)
	}
	return normalized.CompileMatch(normalized.Match)
}

func prepareSubject(t fataler, s Subject, custom ...Attribute) *Subject {
	if field, problem := s.Prepare(&testSecret, custom); field != "" {
		t.Fatalf("Prepare: %s: %s", field, problem)
	}
	return &s
}

// newSubject returns a prepared subject with one attribute.
func newSubject(t fataler, attribute, value string) *Subject {
	var s Subject
	fields := map[string]*string{
		AttrKey: &s.Key, AttrIP: &s.IP, AttrEndpoint: &s.Endpoint, AttrMethod: &s.Method, AttrTenant: &s.Tenant, AttrUser: &s.User,
	}
	if field := fields[attribute]; field != nil {
		*field = value
		return prepareSubject(t, s)
	}
	return prepareSubject(t, s, Attribute{attribute, value})
}

func TestMatcher_Values(t *testing.T) {
	abuse := Rule{Purpose: Abuse}
	for _, c := range []struct {
		rule                 Rule
		attribute, value     string
		matching, mismatched []string
	}{
		{Rule{}, AttrEndpoint, "/foo/**",
			[]string{"/foo", "/foo/", "/foo/a/b", "//x/../%66oo?q=1", "http://host/foo/a", "/foo%2fa", "/Foo", "/foo/..", "/foo/../a", "/foo/%2e%2e/a"},
			[]string{"/foobar", "/%2566oo", ""}},
		{Rule{}, AttrEndpoint, "/login",
			[]string{"/LOGIN", "/login;jsessionid=1", "/login%3Bx", `/login\`, "/login%5c", "/x/..;/login", "/login;a%2Fb", `\login`},
			[]string{"/login2", "/x;/login"}},
		{Rule{}, AttrEndpoint, "/search/*", []string{"/search/a%2Fb", "/search/..", `/search/a\b`, `/search\a%5Cb`, "/search/."}, []string{"/search/a/b", "/search"}},
		{Rule{}, AttrEndpoint, "/Straße/É*", []string{"/straße/été", "/STRA%C3%9FE/%C3%89"}, []string{"/straße/e"}},
		{Rule{CaseSensitive: true}, AttrEndpoint, "/Foo/*", []string{"/Foo/a", "/Foo/A;x"}, []string{"/foo/a", "/FOO/a"}},
		{Rule{}, AttrEndpoint, "/a/*/c", []string{"/a/b/c", "/a/%zz/c", "/a//c", "/a//b/c"}, []string{"/a/c", "/a/b/b/c", "/a/c//"}},
		{Rule{}, AttrEndpoint, "/**/*.json", []string{"/a.json", "/a/b/.json"}, []string{"/a.json/b", "/"}},
		{Rule{}, AttrEndpoint, "/**", []string{"/", "/a"}, []string{""}},
		{Rule{}, AttrEndpoint, "", []string{""}, []string{"/"}},
		{Rule{}, AttrMethod, "get", []string{"GET", "get", "HEAD"}, []string{"POST", ""}},
		{Rule{}, AttrMethod, "HEAD", []string{"head"}, []string{"GET"}},
		{Rule{}, AttrIP, "10.0.0.0/8", []string{"10.1.2.3", "10.1.2.3:80", "::ffff:10.0.0.1", "[::ffff:a00:1]:443", "64:ff9b::a00:1"}, []string{"11.0.0.1", "2001:db8::a00:1", ""}},
		{Rule{}, AttrIP, "64:ff9b::/96", []string{"64:ff9b::a00:1"}, []string{"10.0.0.1"}},
		{Rule{}, AttrIP, "64:ff9b::a00:1", []string{"64:ff9b::a00:1", "10.0.0.1"}, []string{"64:ff9b::a00:2"}},
		{Rule{}, AttrIP, "2001:DB8::1", []string{"2001:db8:0::1", "[2001:db8::1%eth0]:1"}, []string{"2001:db9::1"}},
		{Rule{}, AttrKey, "secret", []string{"secret"}, []string{"Secret", "", testSecret.Fingerprint("secret")}},
		{Rule{}, "authorization", "Bearer k", []string{"Bearer k"}, []string{"Bearer l", "", testSecret.Fingerprint("Bearer k")}},
		{Rule{}, "authorization", "Bearer test_*", []string{"Bearer test_1"}, []string{"Bearer live_1", ""}},
		{Rule{}, AttrUser, "pat", []string{"pat"}, []string{"Pat", " pat"}},
		{abuse, AttrUser, "Pat@Example.org", []string{"pat@example.org", " PAT@EXAMPLE.ORG\t", "ｐａｔ@example.org"}, []string{"pam@example.org", ""}},
		{abuse, AttrUser, "*@STRASSE.de", []string{"a@straße.de"}, []string{"a@strase.de"}},
		{abuse, AttrUser, "a＊", []string{"A*"}, []string{"ab"}},
		{abuse, AttrUser, "", []string{""}, []string{" ", "pat"}},
		{Rule{}, AttrTenant, "", []string{""}, []string{"acme"}},
		{Rule{}, AttrTenant, "*", []string{"acme"}, []string{""}},
		{Rule{}, "model", "a*a", []string{"aa", "a/b/a"}, []string{"a", "ab"}},
	} {
		c.rule.Match = Match{c.attribute: {c.value}}
		matcher := compileRuleMatch(t, c.rule)
		index := NewIndex(slices.Repeat([]Matcher{matcher}, maxScannedMatchers+1))
		for i, value := range slices.Concat(c.matching, c.mismatched) {
			subject := newSubject(t, c.attribute, value)
			expected := i < len(c.matching)
			if actual := matcher.Matches(subject); actual != expected {
				t.Errorf("%s %q: Matches(%q) = %t, expected %t", c.attribute, c.value, value, actual, expected)
			}
			if actual := len(index.AppendMatches(nil, subject)) > 0; actual != expected {
				t.Errorf("%s %q: the index finds %q = %t, expected %t", c.attribute, c.value, value, actual, expected)
			}
		}
	}
}

func TestMatcher_DigestFieldUsesPatternSpelling(t *testing.T) {
	for _, c := range []struct {
		patterns       Values
		path, expected string
	}{
		{nil, "/Users/Ann", "/Users/Ann"},
		{nil, "/users/ann;jsessionid=1", "/users/ann"},
		{Values{"/login", "/signup"}, "/LOGIN;a=1", "/login"},
		{Values{"/Login"}, "/login", "/Login"},
		{Values{"/Login"}, "/Login", "/Login"},
		{Values{"/users/*/posts"}, "/users/Ann/posts", "/users/Ann/posts"},
		{Values{"/users/*/posts"}, "/USERS/Ann/Posts", "/users/Ann/posts"},
		{Values{"/**/a/B/*.json"}, "/A/X/A/b/Name.JSON", "/A/X/a/B/Name.json"},
		{Values{"/v*-x*"}, "/VA-XB", "/vA-xB"},
		{Values{"/search/*"}, "/Search/a%2fb", "/search/a%2Fb"},
	} {
		var r Rule
		if c.patterns != nil {
			r.Match = Match{AttrEndpoint: c.patterns}
		}
		actual, _ := compileRuleMatch(t, r).DigestField(newSubject(t, AttrEndpoint, c.path), ResolveField(AttrEndpoint))
		if expected := testSecret.Digest(c.expected); actual != expected {
			t.Errorf("%v: DigestField(%q) = %v, expected %v, the digest of %q", c.patterns, c.path, actual, expected, c.expected)
		}
	}
}

func TestMatcher_MatchesAllPaths(t *testing.T) {
	for _, c := range []struct {
		pattern, path string
		expected      bool
	}{
		{"/health", "/health", true},
		{"/health", "//%68ealth/?x", true},
		{"/health", "/HEALTH", false},
		{"/health", "/health;x", false},
		{"/health", "/admin/../health", false},
		{"/Static/**", "/Static/A%2Fb;v=1", true},
		{"/projects/a%2Fb", "/projects/a%2fb", true},
	} {
		matcher := compileRuleMatch(t, Rule{Match: Match{AttrEndpoint: {c.pattern}}})
		if actual := matcher.MatchesAllPaths(newSubject(t, AttrEndpoint, c.path)); actual != c.expected {
			t.Errorf("%s: MatchesAllPaths(%q) = %t, expected %t", c.pattern, c.path, actual, c.expected)
		}
	}
}
