package rule

import "testing"

func TestSubject_ReuseDoesNotAllocate(t *testing.T) {
	r := Rule{Purpose: Abuse, Match: Match{AttrEndpoint: {"/users/*/posts"}, AttrUser: {"pat*"}, "jwt": {"abc"}}}
	matcher := compileRuleMatch(t, r)
	index := NewIndex([]Matcher{matcher})
	endpoint := r.ResolveField(AttrEndpoint)
	custom := []Attribute{{"jwt", "abc"}}
	var subject Subject
	var positions []int32
	for _, path := range []string{"/users/1/posts", "/users/Ann/posts", "/users/a%20b/posts?page=2", "/USERS/a%2Fb/posts;x"} {
		allocations := testing.AllocsPerRun(100, func() {
			subject.Endpoint = path
			subject.User = "Pat@example.org"
			subject.IP = "64:ff9b::c000:201"
			subject.Prepare(&testSecret, custom)
			positions = index.AppendFirstMatches(positions[:0], &subject, nil)
			matcher.DigestField(&subject, endpoint)
		})
		if allocations != 0 || !matcher.Matches(&subject) {
			t.Errorf("%s: %v allocations and Matches = %t, expected 0 and true", path, allocations, matcher.Matches(&subject))
		}
	}
}
