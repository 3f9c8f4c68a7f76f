package quotaheader

import (
	"net/http"
	"testing"
	"time"
)

func TestParse_EveryStyle(t *testing.T) {
	now := func() time.Time { return time.Unix(1_800_000_000, 0) }
	expected := Quota{60, 4, 30 * time.Second}
	for _, h := range []http.Header{
		{"X-Ratelimit-Limit": {"60"}, "X-Ratelimit-Remaining": {"4"}, "X-Ratelimit-Reset": {"1800000030"}},
		{"X-Ratelimit-Limit": {"60, 60;w=60"}, "X-Ratelimit-Remaining": {"4"}, "X-Ratelimit-Reset": {"1800000030000"}},
		{"Ratelimit": {"limit=60, remaining=4, reset=30"}},
		{"Ratelimit": {`"day";r=900;t=5000, "minute";r=4;t=30`}, "Ratelimit-Policy": {`"day";q=1000;w=86400`, `"minute";q=60;w=60`}},
	} {
		if actual, ok := Parse(h, now); !ok || actual != expected {
			t.Errorf("Parse(%v) = %+v, expected %+v", h, actual, expected)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`"a";r=1;t=2`, "1e400")
	f.Fuzz(func(t *testing.T, field, seconds string) {
		h := http.Header{"Ratelimit": {field}, "Ratelimit-Policy": {field}, "Retry-After": {seconds}}
		quota, _ := Parse(h, time.Now)
		retryAfter := ParseRetryAfter(h, time.Now())
		if quota.Limit < 0 || quota.Remaining < 0 || quota.Reset < 0 || retryAfter < 0 {
			t.Errorf("quota = %+v, Retry-After = %s, expected nothing negative", quota, retryAfter)
		}
	})
}
