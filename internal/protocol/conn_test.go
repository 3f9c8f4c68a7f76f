package protocol

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

func TestWriteEncoded_PartsFormOneMessage(t *testing.T) {
	expected := slices.Repeat([]string{strings.Repeat("x", 1000)}, 3*maxPartBytes/1000)
	parts, err := EncodeInParts(expected)
	if err != nil || len(parts) < 3 {
		t.Fatalf("EncodeInParts = %d parts and error %v, expected at least 3", len(parts), err)
	}
	writeErrors := make(chan error, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, err := Accept(w, r)
		if err == nil {
			defer conn.Close()
			err = conn.WriteEncoded(parts...)
		}
		writeErrors <- err
	}))
	defer server.Close()
	conn, err := Dial(t.Context(), server.Client(), server.URL, "")
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	var actual []string
	if err := errors.Join(conn.Read(&actual), <-writeErrors); err != nil || !slices.Equal(actual, expected) {
		t.Errorf("read %d strings with error %v, expected %d", len(actual), err, len(expected))
	}
}

func TestDial_RejectionNamesCause(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer valid" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		r.Header.Set("Sec-WebSocket-Protocol", "weir.v10")
		_, _ = Accept(w, r)
	}))
	defer server.Close()
	for token, expected := range map[string]string{"invalid": "refused the token", "valid": "websocket subprotocol weir.v1"} {
		if _, err := Dial(t.Context(), server.Client(), server.URL, token); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s token: error = %v, expected %q", token, err, expected)
		}
	}
}
