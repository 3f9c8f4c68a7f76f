package main

import (
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/server/servertest"
)

func TestConnectionLimiter_ClosesConnectionsBeyondLimit(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ConnState = newConnectionLimiter(1)
	server.Start()
	defer server.Close()
	isServed := func() bool {
		_, err := servertest.Client{T: t, URL: server.URL}.Do("GET /", "")
		return err == nil
	}
	idle, err := net.Dial("tcp", server.Listener.Addr().String())
	testenv.RequireNoError(t, err)
	if isServed() {
		t.Error("a second connection was served, expected it to be closed")
	}
	testenv.RequireNoError(t, idle.Close())
	testenv.WaitUntil(t, "a connection is served", isServed)
}

func TestReplaceWildcardHost(t *testing.T) {
	for address, expected := range map[string]string{
		"http://[::]:8081":      "http://localhost:8081",
		"https://0.0.0.0:8081":  "https://localhost:8081",
		"[::]:8082":             "localhost:8082",
		"http://10.0.0.0:8081":  "http://10.0.0.0:8081",
		"http://127.0.0.1:8081": "http://127.0.0.1:8081",
		"":                      "",
	} {
		if actual := replaceWildcardHost(address); actual != expected {
			t.Errorf("replaceWildcardHost(%q) = %q, expected %q", address, actual, expected)
		}
	}
}
