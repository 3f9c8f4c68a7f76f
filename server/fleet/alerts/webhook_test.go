package alerts

import (
	"testing"
	"time"
)

func FuzzParseRetryAfter_IsNeverNegative(f *testing.F) {
	for _, header := range []string{"120", "4294967295", "-1", "Sun, 06 Nov 1994 08:49:37 GMT", "Fri, 31 Dec 9999 23:59:59 GMT"} {
		f.Add(header)
	}
	f.Fuzz(func(t *testing.T, header string) {
		if delay := parseRetryAfter(header, time.Unix(1_900_000_000, 0)); delay < 0 {
			t.Errorf("parseRetryAfter(%q) = %s, expected at least 0", header, delay)
		}
	})
}
