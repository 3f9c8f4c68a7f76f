package wire

import (
	"net/http"
	"reflect"
	"testing"
	"time"

	"github.com/weir-limiter/weir/limiter"
)

func TestHeaderStyle_Set(t *testing.T) {
	subSecond := limiter.Decision{Allowed: true, Rule: "brief", Limit: 5, Remaining: 4, Window: 100 * time.Millisecond, Reset: 1}
	for _, c := range []struct {
		style    string
		decision limiter.Decision
		expected map[string]string
	}{
		{"ratelimit", limiter.Decision{Allowed: true}, map[string]string{}},
		{"ratelimit", rejection, map[string]string{"Retry-After": "12", "RateLimit-Limit": "1000", "RateLimit-Remaining": "0", "RateLimit-Reset": "12"}},
		{"X-RateLimit", subSecond, map[string]string{"X-RateLimit-Limit": "5", "X-RateLimit-Remaining": "4", "X-RateLimit-Reset": "1"}},
		{"ietf", rejection, map[string]string{"Retry-After": "12", "RateLimit": `"hourly";r=0;t=12`, "RateLimit-Policy": `"hourly";q=1000;w=3600`}},
		{"ietf-12, ratelimit", subSecond, map[string]string{
			"RateLimit": `"brief";a=4;w=1`, "RateLimit-Policy": `"brief";q=50;w=1`,
			"RateLimit-Limit": "5", "RateLimit-Remaining": "4", "RateLimit-Reset": "1",
		}},
		{"ietf", limiter.Decision{Allowed: true, Rule: "slots", Limit: 5, Remaining: 4, Window: 30 * time.Second, CountsSlots: true}, map[string]string{
			"RateLimit": `"slots";r=4;t=0`, "RateLimit-Policy": `"slots";q=5;qu="concurrent-requests"`,
		}},
		{"none", rejection, map[string]string{"Retry-After": "12"}},
	} {
		var style HeaderStyle
		if err := style.UnmarshalText([]byte(c.style)); err != nil {
			t.Fatal(err)
		}
		actual, expected := http.Header{}, http.Header{}
		for name, value := range c.expected {
			expected.Set(name, value)
		}
		style.Set(&c.decision, actual)
		if !reflect.DeepEqual(actual, expected) {
			t.Errorf("%s: actual %v, expected %v", c.style, actual, c.expected)
		}
	}
	for _, text := range []string{"", "github", "ietf,ietf-12", "none,ietf"} {
		if new(HeaderStyle).UnmarshalText([]byte(text)) == nil {
			t.Errorf("%q was accepted, expected an error", text)
		}
	}
}

func TestHeaderStyle_MergeKeepsTighterSet(t *testing.T) {
	decision := limiter.Decision{Allowed: true, Rule: "own", Limit: 100, Remaining: 9, Reset: 5 * time.Second}
	own := http.Header{"Ratelimit-Limit": {"100"}, "Ratelimit-Remaining": {"9"}, "Ratelimit-Reset": {"5"}}
	for name, c := range map[string]struct {
		style      HeaderStyle
		other      http.Header
		keepsOther bool
	}{
		"no other limiter":     {other: http.Header{}},
		"tighter":              {other: http.Header{"Ratelimit-Limit": {"2"}, "Ratelimit-Remaining": {"1"}}, keepsOther: true},
		"tighter, X-RateLimit": {other: http.Header{"X-Ratelimit-Remaining": {"1"}}, keepsOther: true},
		"tighter, IETF":        {other: http.Header{"Ratelimit": {`"a";r=50, "b";r=1`}}, keepsOther: true},
		"equal, later reset":   {other: http.Header{"Ratelimit-Remaining": {"9"}, "Ratelimit-Reset": {"60"}}, keepsOther: true},
		"looser":               {other: http.Header{"Ratelimit-Remaining": {"10"}, "Ratelimit-Policy": {"20;w=60"}}},
		"looser, X-RateLimit":  {other: http.Header{"X-Ratelimit-Limit": {"20"}, "X-Ratelimit-Remaining": {"10"}}},
		"malformed":            {other: http.Header{"Ratelimit-Remaining": {"many"}}},
		"looser, style none":   {style: NoHeaders, other: http.Header{"Ratelimit-Remaining": {"10"}}, keepsOther: true},
	} {
		expected := own
		if c.keepsOther {
			expected = c.other
		}
		actual := c.other.Clone()
		c.style.Merge(&decision, actual)
		if !reflect.DeepEqual(actual, expected) {
			t.Errorf("%s: headers = %v, expected %v", name, actual, expected)
		}
	}
}
