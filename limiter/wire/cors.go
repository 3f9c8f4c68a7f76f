package wire

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// Origin is a web origin as a browser sends it, such as https://app.example.com.
type Origin string

// UnmarshalText parses SCHEME://HOST[:PORT], and drops a default port as browsers do.
func (o *Origin) UnmarshalText(text []byte) error {
	origin := strings.ToLower(strings.TrimSuffix(strings.TrimSpace(string(text)), "/"))
	parsed, err := url.Parse(origin)
	if err != nil || parsed.Host == "" || origin != parsed.Scheme+"://"+parsed.Host || strings.Contains(origin, "*") {
		return fmt.Errorf("%q is not an origin: write SCHEME://HOST[:PORT], such as https://app.example.com, without a path or wildcard", text)
	}
	switch parsed.Scheme {
	case "http":
		origin = strings.TrimSuffix(origin, ":80")
	case "https":
		origin = strings.TrimSuffix(origin, ":443")
	}
	*o = Origin(origin)
	return nil
}

var exposedHeaders = strings.Join(headerNames[:], ", ")

// HeaderWriter is the part of [net/http.Header] that [SetCORS] needs.
type HeaderWriter interface {
	Set(name, value string)
	Add(name, value string)
}

// SetCORS lets a script from origin, the request's Origin header, read a response that Weir generates.
// Any origin may read it without credentials, and those in credentialOrigins also with them.
// It does nothing if origin is empty.
func SetCORS(response HeaderWriter, origin string, credentialOrigins []Origin) {
	if origin == "" {
		return
	}
	ExposeHeaders(response)
	if len(credentialOrigins) > 0 {
		response.Add("Vary", "Origin")
	}
	if !slices.Contains(credentialOrigins, Origin(origin)) {
		response.Set("Access-Control-Allow-Origin", "*")
		return
	}
	response.Set("Access-Control-Allow-Origin", origin)
	response.Set("Access-Control-Allow-Credentials", "true")
}

// ExposeHeaders lets a script that may read a response also read its rate-limit headers.
func ExposeHeaders(response HeaderWriter) {
	response.Add("Access-Control-Expose-Headers", exposedHeaders)
}
