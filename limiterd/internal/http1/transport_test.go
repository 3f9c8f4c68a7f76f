package http1

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
)

func TestRoundTrip_RepeatsOnlySafeRequestsOnce(t *testing.T) {
	for name, c := range map[string]struct {
		method, header, body string
		// partial is sent in place of a response, before the upstream closes the connection.
		partial                    string
		isFirstUse, isAlwaysClosed bool
		sentCount                  int64
		isAnswered                 bool
	}{
		"GET":                   {method: "GET", sentCount: 2, isAnswered: true},
		"idempotency key":       {method: "POST", header: "Idempotency-Key", sentCount: 2, isAnswered: true},
		"POST":                  {method: "POST", sentCount: 1},
		"DELETE":                {method: "DELETE", sentCount: 1},
		"GET with a body":       {method: "GET", body: "query", sentCount: 1},
		"response has begun":    {method: "GET", partial: "HTTP/1.1 2", sentCount: 1},
		"after a 1xx response":  {method: "GET", partial: "HTTP/1.1 103 Early Hints\r\n\r\n", sentCount: 1},
		"new connection":        {method: "GET", isFirstUse: true, sentCount: 1},
		"every attempt is lost": {method: "GET", isAlwaysClosed: true, sentCount: 2},
	} {
		t.Run(name, func(t *testing.T) {
			var sentCount atomic.Int64
			transport := startRawUpstream(t, func(conn rawConn) {
				if conn.index == 0 && !c.isFirstUse && conn.readRequest() {
					conn.send(okResponse)
				}
				conn.readRequest()
				sentCount.Add(1)
				if conn.index == 0 || c.isAlwaysClosed {
					conn.send(c.partial)
				} else {
					conn.send(okResponse)
				}
			})
			if !c.isFirstUse {
				expectOK(t, transport)
			}
			request := newRequest(t, c.method, "/", strings.NewReader(c.body))
			if c.header != "" {
				request.Header.Set(c.header, "1")
			}
			_, err := fetchBody(transport, request)
			if sentCount.Load() != c.sentCount || (err == nil) != c.isAnswered {
				t.Errorf("sent %d times with the error %v, expected %d times and answered = %t", sentCount.Load(), err, c.sentCount, c.isAnswered)
			}
		})
	}
}

func TestRoundTrip_RejectsMethodThatIsNotToken(t *testing.T) {
	transport, connectionCount := startUpstream(t, func(http.ResponseWriter, *http.Request) {})
	request := newRequest(t, http.MethodGet, "/", nil)
	request.Method = "GET /other"
	if _, err := fetchBody(transport, request); err == nil || connectionCount.Load() != 0 {
		t.Errorf("error = %v after %d connections, expected an error and none", err, connectionCount.Load())
	}
}

func TestRoundTrip_ClosesBodyIfDialFails(t *testing.T) {
	body, bodyWriter := io.Pipe()
	if _, err := fetchBody(newTestTransport(t, testenv.ReserveAddr(t)), newRequest(t, http.MethodPost, "/", body)); err == nil {
		t.Fatal("error = nil, expected a refused connection")
	}
	if _, err := bodyWriter.Write([]byte("x")); err != io.ErrClosedPipe {
		t.Errorf("writing the body = %v, expected io.ErrClosedPipe", err)
	}
}

func TestRoundTrip_ConcurrentRequestsGetOwnResponses(t *testing.T) {
	const clientCount, requestCount, repeatCount = 8, 60, 1000
	transport, _ := startUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = io.WriteString(w, strings.Repeat(r.URL.Path+string(body), repeatCount))
	})
	var clients sync.WaitGroup
	for client := range clientCount {
		clients.Go(func() {
			for i := range requestCount {
				path := fmt.Sprintf("/%d/%d", client, i)
				body := strings.Repeat("body", i%2)
				ctx, cancel := context.WithCancel(t.Context())
				isCanceled := i%3 == 0
				if isCanceled {
					go cancel() // at any point of the exchange
				}
				actual, err := fetchBody(transport, newRequest(t, http.MethodPost, path, strings.NewReader(body)).WithContext(ctx))
				cancel()
				if expected := strings.Repeat(path+body, repeatCount); (err == nil || !isCanceled) && actual != expected {
					t.Errorf("response = %.40q, %v, expected %.40q", actual, err, expected)
				}
			}
		})
	}
	clients.Wait()
}
