package urlutil

import "testing"

func TestRemoveUserInfo(t *testing.T) {
	for rawURL, expected := range map[string]string{
		"http://host:8080/weir":       "http://host:8080/weir",
		"http://user:secret@host":     "http://host",
		"https://token@host/weir":     "https://host/weir",
		"user:secret@host:8080":       "host:8080",
		"http://user:s/e?c#r@e%@host": "http://host",
		"user:sec://ret@host":         "host",
	} {
		if actual := RemoveUserInfo(rawURL); actual != expected {
			t.Errorf("RemoveUserInfo(%q) = %q, expected %q", rawURL, actual, expected)
		}
	}
}
