package http1

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/weir-limiter/weir/internal/testenv"
)

func TestExchange_ReusesConnectionAfterEveryFraming(t *testing.T) {
	transport, connectionCount := startUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch r.URL.Path {
		case "/empty":
			w.WriteHeader(http.StatusNoContent)
		case "/chunked":
			w.Header().Set("Trailer", "Checksum")
			defer w.Header().Set("Checksum", "7")
		}
		_, _ = fmt.Fprint(w, "got ", len(body))
	})
	for _, c := range []struct {
		method, path string
		body         io.Reader
		expected     string
	}{
		{"GET", "/", nil, "got 0"},
		{"HEAD", "/", nil, ""},
		{"GET", "/empty", nil, ""},
		{"GET", "/chunked", nil, "got 0, trailer 7"},
		{"POST", "/", strings.NewReader(strings.Repeat("x", 1<<20)), "got 1048576"},
		{"POST", "/", iotest.OneByteReader(strings.NewReader("chunks")), "got 6"},
	} {
		response, err := transport.RoundTrip(newRequest(t, c.method, c.path, c.body))
		testenv.RequireNoError(t, err)
		body, err := io.ReadAll(response.Body)
		_ = response.Body.Close()
		actual := string(body)
		if checksum := response.Trailer.Get("Checksum"); checksum != "" {
			actual += ", trailer " + checksum
		}
		if actual != c.expected || err != nil || connectionCount.Load() != 1 {
			t.Fatalf("%s %s = %q, %v after %d connections, expected %q after 1", c.method, c.path, actual, err, connectionCount.Load(), c.expected)
		}
		waitForIdleCount(t, transport, 1)
	}
}

func TestExchange_DoesNotReuseConnection(t *testing.T) {
	for name, c := range map[string]struct {
		response string
		isValid  bool
	}{
		"Connection: close":    {"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok", true},
		"HTTP/1.0":             {"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n", true},
		"bytes after the body": {okResponse + okResponse, true},
		"body of a 204":        {"HTTP/1.1 204 No Content\r\nContent-Length: 2\r\n\r\nok", true},
		"malformed chunk":      {"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n", false},
		"two lengths":          {"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nok", false},
		"not HTTP":             {"SSH-2.0\r\n", false},
		"status below 100":     {"HTTP/1.1 099 Low\r\nContent-Length: 0\r\n\r\n", false},
		"101 without Upgrade":  {"HTTP/1.1 101 Switching Protocols\r\n\r\n", false},
		"headers too large":    {"HTTP/1.1 200 OK\r\nA: " + strings.Repeat("a", maxHeaderBytes) + "\r\nContent-Length: 0\r\n\r\n", false},
	} {
		t.Run(name, func(t *testing.T) {
			transport := startRawUpstream(t, func(conn rawConn) {
				if conn.index > 0 {
					conn.respondToAll()
					return
				}
				conn.readRequest()
				conn.send(c.response)
				if conn.readRequest() {
					t.Error("the connection got a second request, expected it to be closed")
				}
			})
			if _, err := fetchBody(transport, newRequest(t, http.MethodGet, "/", nil)); (err == nil) != c.isValid {
				t.Errorf("error = %v, expected a valid response = %t", err, c.isValid)
			}
			expectOK(t, transport)
		})
	}
}

func TestExchange_BodyEndsWithConnection(t *testing.T) {
	for headers, expected := range map[string]error{"": nil, "Content-Length: 9\r\n": io.ErrUnexpectedEOF} {
		transport := startRawUpstream(t, func(conn rawConn) {
			conn.readRequest()
			conn.send("HTTP/1.1 200 OK\r\n" + headers + "\r\nok")
		})
		body, err := fetchBody(transport, newRequest(t, http.MethodGet, "/", nil))
		if body != "ok" || !errors.Is(err, expected) || transport.countIdle() != 0 {
			t.Errorf("with %q: body = %q, %v and %d idle connections, expected ok, %v and none", headers, body, err, transport.countIdle(), expected)
		}
	}
}

func TestExchange_StreamsBothDirectionsWithoutDelay(t *testing.T) {
	transport, _ := startUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		controller := http.NewResponseController(w)
		_ = controller.EnableFullDuplex()
		for controller.Flush() == nil {
			if _, err := io.CopyN(struct{ io.Writer }{w}, r.Body, 1); err != nil {
				return
			}
		}
	})
	for _, contentLength := range []int64{-1, 3} {
		body, bodyWriter := io.Pipe()
		request := newRequest(t, http.MethodPost, "/", body)
		request.ContentLength = contentLength
		response, err := transport.RoundTrip(request)
		testenv.RequireNoError(t, err)
		for _, part := range []string{"a", "b", "c"} {
			_, _ = io.WriteString(bodyWriter, part)
			expectText(t, response.Body, part)
		}
		_ = bodyWriter.Close()
		if rest, err := io.ReadAll(response.Body); len(rest) != 0 || err != nil {
			t.Errorf("the rest = %q, %v, expected the end", rest, err)
		}
		_ = response.Body.Close()
	}
}

// endlessBody yields zeros, and records that it was closed.
type endlessBody chan struct{}

func (endlessBody) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func (b endlessBody) Close() error {
	close(b)
	return nil
}

func TestExchange_ResponseBeforeEndOfRequest(t *testing.T) {
	responseRead := make(chan struct{})
	transport := startRawUpstream(t, func(conn rawConn) {
		_, _ = http.ReadRequest(conn.reader)
		conn.send("HTTP/1.1 413 Content Too Large\r\nContent-Length: 5\r\n\r\nlarge")
		<-responseRead
	})
	ctx, cancel := context.WithCancel(t.Context())
	body := make(endlessBody)
	if actual, err := fetchBody(transport, newRequest(t, http.MethodPost, "/", body).WithContext(ctx)); actual != "large" || err != nil {
		t.Errorf("response = %q, %v, expected large", actual, err)
	}
	cancel()
	<-body
	close(responseRead)
	if actual := transport.countIdle(); actual != 0 {
		t.Errorf("%d idle connections, expected none", actual)
	}
}

func TestExchange_ReadsResponseAfterWriteFails(t *testing.T) {
	writeFailed := make(chan struct{})
	transport := startRawUpstream(t, func(conn rawConn) {
		_, _ = http.ReadRequest(conn.reader)
		conn.send(strings.TrimSuffix(okResponse, "ok"))
		<-writeFailed
		conn.send("ok")
		_, _ = io.Copy(io.Discard, conn)
	})
	response, err := transport.RoundTrip(newRequest(t, http.MethodPost, "/", make(endlessBody)))
	testenv.RequireNoError(t, err)
	defer response.Body.Close()
	x := response.Body.(*exchange)
	testenv.RequireNoError(t, x.connection.socket.CloseWrite())
	testenv.WaitUntil(t, "the write has failed", func() bool { return x.openDirectionCount.Load() == 1 })
	close(writeFailed)
	expectText(t, response.Body, "ok")
	if actual := transport.countIdle(); actual != 0 {
		t.Errorf("%d idle connections, expected none", actual)
	}
}

func TestExchange_FailedRequestBodyEndsExchange(t *testing.T) {
	transport := startRawUpstream(t, rawConn.respondToAll)
	body := io.MultiReader(strings.NewReader("start"), iotest.ErrReader(io.ErrUnexpectedEOF))
	if actual, err := fetchBody(transport, newRequest(t, http.MethodPost, "/", body)); err == nil {
		t.Errorf("response = %q, expected an error", actual)
	}
}

func TestExchange_AbortReachesUpstream(t *testing.T) {
	for _, moment := range []string{"cancel before the headers", "cancel in the body", "close in the body"} {
		t.Run(moment, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			aborted := make(chan struct{})
			transport, _ := startUpstream(t, func(w http.ResponseWriter, r *http.Request) {
				if moment == "cancel before the headers" {
					cancel()
				} else {
					w.(http.Flusher).Flush()
				}
				<-r.Context().Done()
				close(aborted)
			})
			response, err := transport.RoundTrip(newRequest(t, http.MethodGet, "/", nil).WithContext(ctx))
			expected := context.Canceled
			switch moment {
			case "cancel in the body":
				go cancel()
				_, err = io.ReadAll(response.Body)
			case "close in the body":
				err = response.Body.Close()
				expected = nil
			}
			<-aborted
			if !errors.Is(err, expected) || transport.countIdle() != 0 {
				t.Errorf("error = %v and %d idle connections, expected %v and none", err, transport.countIdle(), expected)
			}
		})
	}
}

func TestExchange_ReportsInformationalResponses(t *testing.T) {
	transport := startRawUpstream(t, func(conn rawConn) {
		conn.readRequest()
		conn.send("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + okResponse)
	})
	var reported string
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got1xxResponse: func(status int, header textproto.MIMEHeader) error {
		reported += fmt.Sprintf("%d%s;", status, header.Get("Link"))
		return nil
	}})
	body, err := fetchBody(transport, newRequest(t, http.MethodGet, "/", nil).WithContext(ctx))
	if expected := "100;103</a>;"; reported != expected || body != "ok" {
		t.Errorf("reported %q before %q, %v, expected %q before ok", reported, body, err, expected)
	}
}

func TestExchange_UpgradeKeepsEarlyBytesAndHalfCloses(t *testing.T) {
	transport := startRawUpstream(t, func(conn rawConn) {
		conn.readRequest()
		conn.send("HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: echo\r\n\r\nearly")
		received, _ := io.ReadAll(conn.reader)
		conn.send(string(received))
	})
	response, err := transport.RoundTrip(newRequest(t, http.MethodGet, "/", nil))
	testenv.RequireNoError(t, err)
	defer response.Body.Close()
	stream := response.Body.(interface {
		io.ReadWriter
		CloseWrite() error
	})
	_, _ = io.WriteString(stream, ", late")
	testenv.RequireNoError(t, stream.CloseWrite())
	if actual, err := io.ReadAll(stream); string(actual) != "early, late" || err != nil || transport.countIdle() != 0 {
		t.Errorf("read %q, %v with %d idle connections, expected early, late with none", actual, err, transport.countIdle())
	}
}
