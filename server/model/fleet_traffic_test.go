package model

import (
	"strings"
	"testing"
	"time"
)

func TestParseRange_AcceptsOneSecondToOneMonth(t *testing.T) {
	for text, expected := range map[string]time.Duration{"": Live, "live": Live, "90s": 90 * time.Second, "hour": Hour, "24h": Day, "7d": Week, "month": Month} {
		if actual, err := ParseRange(text); actual != expected || err != nil {
			t.Errorf("ParseRange(%q) = %s, %v, expected %s", text, actual, err, expected)
		}
	}
	for _, text := range []string{"5", "-5m", "10ms", "31d", "1M", "soon"} {
		if _, err := ParseRange(text); err == nil || !strings.Contains(err.Error(), "last") {
			t.Errorf("ParseRange(%q) error = %v, expected one that names last", text, err)
		}
	}
}
