package jsonutil

import (
	"bytes"
	"encoding/json/jsontext"
	"testing"
)

func FuzzMember_EditsKeepDocumentValid(f *testing.F) {
	for _, document := range []string{`{"a":1}`, ` { "a" : "{" , "b" : [1] , "a" : {} } `, `{"a":1,`, `[1]`, `{"\ud800":null,"b":2}`} {
		f.Add([]byte(document))
	}
	f.Fuzz(func(t *testing.T, document []byte) {
		var members []Member
		rest, err := VisitMembers(document, func(m Member) { members = append(members, m) })
		isValidObject := jsontext.Value(document).IsValid(Lenient) && jsontext.Value(document).Kind() == '{'
		if actual := err == nil && len(bytes.Trim(rest, " \t\r\n")) == 0; actual != isValidObject {
			t.Fatalf("%q is accepted = %t, expected %t", document, actual, isValidObject)
		}
		if !isValidObject {
			return
		}
		expectMemberCount := func(edited []byte, expected int) {
			actual := 0
			if _, err := VisitMembers(edited, func(Member) { actual++ }); err != nil || actual != expected {
				t.Errorf("members of %q = %d, %v, expected %d", edited, actual, err, expected)
			}
		}
		for _, member := range members {
			expectMemberCount(member.RemoveFrom(document), len(members)-1)
			expectMemberCount(member.ReplaceIn(document, []byte(`{"x":1}`)), len(members))
		}
	})
}
