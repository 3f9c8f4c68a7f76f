package checkhttp

import (
	"bufio"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/valyala/fasthttp"

	"github.com/weir-limiter/weir/limiter/identity"
)

// newHandlerCall returns a function that calls the handler with one request, without the network.
func newHandlerCall(t testing.TB, request string) func() {
	rules := `rules: [{id: high, scope: key, limit: 1000000000, window: 1s}, {id: low, scope: user, limit: 1, window: 1h}]`
	server := startServer(t, rules, Config{})
	pipe, _ := net.Pipe()
	var ctx fasthttp.RequestCtx
	ctx.Init2(&connection{Conn: pipe, peer: identity.ParsePeer("127.0.0.1")}, nil, false)
	if err := ctx.Request.Read(bufio.NewReader(strings.NewReader(request))); err != nil {
		t.Fatal(err)
	}
	return func() {
		ctx.Response.Reset()
		server.handle(&ctx)
		if ctx.Response.StatusCode() != 200 && ctx.Response.StatusCode() != 429 {
			t.Fatal(ctx.Response.String())
		}
	}
}

func formatPost(path, body string) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: weir\r\nContent-Length: %d\r\n\r\n%s", path, len(body), body)
}

const typicalCheck = `{"key":"k_123","tenant":"acme","ip":"203.0.113.9","endpoint":"/v1/search?q=1","method":"GET"}`

var hotRequests = map[string]string{
	"check":    formatPost("/check", typicalCheck),
	"refused":  formatPost("/check", `{"user":"u"}`),
	"batch100": formatPost("/check/batch", `{"checks":[`+typicalCheck+strings.Repeat(","+typicalCheck, 99)+`]}`),
	"forward-auth": "GET /forward-auth HTTP/1.1\r\nHost: weir\r\nAuthorization: Bearer k_123\r\n" +
		"X-Forwarded-Method: GET\r\nX-Forwarded-Host: api.example.com\r\nX-Forwarded-Uri: /v1/search\r\nX-Forwarded-For: 203.0.113.9\r\n\r\n",
}

func BenchmarkHandler(b *testing.B) {
	for name, request := range hotRequests {
		b.Run(name, func(b *testing.B) {
			call := newHandlerCall(b, request)
			b.ReportAllocs()
			for b.Loop() {
				call()
			}
		})
	}
}
