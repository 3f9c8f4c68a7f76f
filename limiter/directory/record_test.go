package directory_test

import (
	"strings"
	"testing"

	"github.com/weir-limiter/weir/limiter/directory"
)

func FuzzKeyID_TextRoundTrips(f *testing.F) {
	f.Add("key_000102030405060708090A0B0C0D0E0F")
	f.Add("key_00")
	f.Fuzz(func(t *testing.T, text string) {
		var id directory.KeyID
		if id.UnmarshalText([]byte(text)) == nil && id.String() != strings.ToLower(text) {
			t.Errorf("String = %q, expected %q", id, strings.ToLower(text))
		}
	})
}
