package servertest

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
)

// Client sends requests as curl -d does: with a form Content-Type, whatever the body.
type Client struct {
	T     testing.TB
	URL   string
	Token string
}

// Response is an HTTP response with its whole body.
type Response struct {
	Status int
	Header http.Header
	Body   string

	t     testing.TB
	route string
}

// NewClient returns a client that sends token.
func (s *Server) NewClient(t testing.TB, token string) Client { return Client{t, s.URL, token} }

// Do sends a request. route has the form "PUT /rules/a", and each header the form "If-Match: 3".
func (c Client) Do(route, body string, headers ...string) (Response, error) {
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(c.T.Context(), method, c.URL+path, strings.NewReader(body))
	if err != nil {
		return Response{}, err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return Response{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return Response{response.StatusCode, response.Header, string(text), c.T, route}, err
}

// Expect is [Client.Do] that fails the test unless the response has the given status.
func (c Client) Expect(status int, route, body string, headers ...string) Response {
	c.T.Helper()
	response, err := c.Do(route, body, headers...)
	if err != nil || response.Status != status {
		c.T.Fatalf("%s %.200s: status = %d, expected %d; body %.500s, error %v", route, body, response.Status, status, response.Body, err)
	}
	return response
}

// ExpectContains fails the test unless the body contains every substring.
func (r Response) ExpectContains(substrings ...string) Response {
	r.t.Helper()
	for _, substring := range substrings {
		if !strings.Contains(r.Body, substring) {
			r.t.Errorf("%s: body = %.1000s, expected it to contain %s", r.route, r.Body, substring)
		}
	}
	return r
}

// ExpectAbsent fails the test if the body contains any of the substrings.
func (r Response) ExpectAbsent(substrings ...string) Response {
	r.t.Helper()
	for _, substring := range substrings {
		if strings.Contains(r.Body, substring) {
			r.t.Errorf("%s: body = %.1000s, expected it not to contain %s", r.route, r.Body, substring)
		}
	}
	return r
}

// Decode unmarshals a response's JSON body.
func Decode[T any](r Response) (body T) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.Body), &body); err != nil {
		r.t.Fatalf("%s: %v in %.500s", r.route, err, r.Body)
	}
	return body
}
