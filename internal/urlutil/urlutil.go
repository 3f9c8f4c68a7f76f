// Package urlutil prepares user-supplied URLs for display.
package urlutil

import "regexp"

// userInfoPattern extends to the last "@", because an unescaped password can contain any character.
var userInfoPattern = regexp.MustCompile(`(?s)^([a-zA-Z][a-zA-Z0-9+.-]*://)?.*@`)

// RemoveUserInfo returns rawURL without its user name and password, even if it is malformed or has no scheme.
// The result is for display only: an "@" in the path removes the host too.
func RemoveUserInfo(rawURL string) string { return userInfoPattern.ReplaceAllString(rawURL, "$1") }
