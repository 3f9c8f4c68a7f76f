package model

import (
	"net/url"
	"strings"
	"testing"
)

func TestParseFilter_RejectsRawKeyWithoutQuotingIt(t *testing.T) {
	if _, err := ParseFilter(url.Values{"key": {"sk_live_123"}}); err == nil || strings.Contains(err.Error(), "sk_live") {
		t.Errorf("error = %v, expected one without the key", err)
	}
}
