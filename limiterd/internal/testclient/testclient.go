// Package testclient has the HTTP client and the assertions that the tests of a worker share.
// A header is written as one string, "Name: value".
package testclient

import (
	"bufio"
	"encoding/json/v2"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/limiter/wire"
)

// Response is an HTTP response whose body has been read.
type Response struct {
	Status  int
	Header  http.Header
	Trailer http.Header
	Body    string
}

// ParseReply decodes the body as a decision.
func (r Response) ParseReply(t testing.TB) wire.Reply {
	t.Helper()
	var reply wire.Reply
	if err := json.Unmarshal([]byte(r.Body), &reply); err != nil {
		t.Fatalf("status %d, body %q: %v", r.Status, r.Body, err)
	}
	return reply
}

// Expect stops the test unless the response has the status and its body contains every substring.
func (r Response) Expect(t testing.TB, status int, substrings ...string) Response {
	t.Helper()
	matches := r.Status == status
	for _, substring := range substrings {
		matches = matches && strings.Contains(r.Body, substring)
	}
	if !matches {
		t.Fatalf("response = %d %.300s, expected %d containing %q", r.Status, r.Body, status, substrings)
	}
	return r
}

// ExpectHeaders compares headers, with repeated values joined by ", ". An empty value expects no header.
func (r Response) ExpectHeaders(t testing.TB, headers ...string) {
	t.Helper()
	for _, header := range headers {
		name, expected, _ := strings.Cut(header, ": ")
		if actual := strings.Join(r.Header.Values(name), ", "); actual != expected {
			t.Errorf("%s = %q, expected %q", name, actual, expected)
		}
	}
}

// Do sends a request with client. It omits headers with an empty value.
func Do(client *http.Client, method, url, body string, headers ...string) (Response, error) {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return Response{}, err
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		if name == "Host" {
			request.Host = value
		} else if value != "" {
			request.Header.Add(name, value)
		}
	}
	response, err := client.Do(request)
	if err != nil {
		return Response{}, err
	}
	return readResponse(response)
}

func readResponse(response *http.Response) (Response, error) {
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	return Response{response.StatusCode, response.Header, response.Trailer, string(content)}, err
}

// Send is [Do] with the default client. It stops the test on an error.
func Send(t testing.TB, method, url, body string, headers ...string) Response {
	t.Helper()
	response, err := Do(http.DefaultClient, method, url, body, headers...)
	if err != nil {
		t.Fatal(err)
	}
	return response
}

// Get sends a GET request.
func Get(t testing.TB, url string, headers ...string) Response {
	t.Helper()
	return Send(t, http.MethodGet, url, "", headers...)
}

// GetRaw sends a GET request whose target is written byte for byte, which net/http's client does not do.
func GetRaw(t testing.TB, baseURL, target string, headers ...string) Response {
	t.Helper()
	address := strings.TrimPrefix(baseURL, "http://")
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	lines := append([]string{"GET " + target + " HTTP/1.1", "Host: " + address, "Connection: close"}, headers...)
	fmt.Fprint(conn, strings.Join(lines, "\r\n"), "\r\n\r\n")
	raw, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatalf("GET %s: %v", target, err)
	}
	response, err := readResponse(raw)
	if err != nil {
		t.Fatalf("GET %s: %v", target, err)
	}
	return response
}

// Post sends a POST request.
func Post(t testing.TB, url, body string, headers ...string) Response {
	t.Helper()
	return Send(t, http.MethodPost, url, body, headers...)
}

// HasStatus returns a condition that holds when a GET of url has the status.
func HasStatus(url string, status int) func() bool {
	return func() bool {
		response, err := Do(http.DefaultClient, http.MethodGet, url, "")
		return err == nil && response.Status == status
	}
}
