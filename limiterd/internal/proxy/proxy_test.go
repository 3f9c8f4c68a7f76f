package proxy

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/identity"
	"github.com/weir-limiter/weir/limiterd/internal/testclient"
)

const oneSlot = `rules: [{id: slot, scope: global, limit: 1, window: 1h, algorithm: concurrency}]`

func TestProxy_ForwardsRequestUnchanged(t *testing.T) {
	proxy := startProxy(t, twoPerKey, Config{}, testclient.Echo).url
	testclient.Post(t, proxy+"/check?a=1;b=%zz", "hello", "X-API-Key: k", "X-Forwarded-For: 192.0.2.1").
		Expect(t, 200, "POST /check?a=1;b=%zz body=hello for=127.0.0.1.").ExpectHeaders(t, "RateLimit-Remaining: 1")
	testclient.Get(t, proxy+"/metrics//a%2Fb?status=103", "X-API-Key: k").Expect(t, 200, "GET /metrics//a%2Fb").ExpectHeaders(t, "RateLimit-Remaining: 0")
	testclient.Get(t, proxy, "X-API-Key: k").Expect(t, 429, `"rule":"two"`)
}

func TestProxy_SettlesStatusAndCost(t *testing.T) {
	const rules = `rules:
  - {id: plan, scope: key, limit: 100, window: 300d}
  - {id: capacity, scope: route, match: {endpoint: /fragile}, purpose: capacity, limit: 2, window: 300d}`
	proxy := startProxy(t, rules, Config{}, testclient.Echo).url
	const key = "X-API-Key: k"
	testclient.Get(t, proxy+"/?status=503", key).Expect(t, 503)
	testclient.Get(t, proxy+"/?status=404", key).Expect(t, 404).ExpectHeaders(t, "RateLimit-Remaining: 99")
	testclient.Get(t, proxy+"/?cost=50", key).Expect(t, 200).ExpectHeaders(t, "RateLimit-Remaining: 98", "Weir-Cost"+": ")
	testclient.Get(t, proxy, key).ExpectHeaders(t, "RateLimit-Remaining: 48")
	for _, status := range []int{500, 500, 429} {
		testclient.Get(t, proxy+"/fragile?status=500").Expect(t, status)
	}

	unreachable := startServer(t, twoPerKey, Config{}, "http://"+testenv.ReserveAddr(t))
	for range 3 {
		testclient.Get(t, unreachable.url, key, "Origin: https://app.example").Expect(t, 502, "bad_gateway").ExpectHeaders(t, "Access-Control-Allow-Origin: *")
	}
}

func TestProxy_DisconnectCancelsUpstreamWithoutRefund(t *testing.T) {
	ctx, disconnect := context.WithCancel(t.Context())
	w := startProxy(t, `rules: [{id: plan, scope: key, limit: 1, window: 300d}]`, Config{}, func(_ http.ResponseWriter, r *http.Request) {
		disconnect()
		<-r.Context().Done()
	})
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, w.url, nil)
	request.Header.Set("X-API-Key", "k")
	if _, err := http.DefaultClient.Do(request); !errors.Is(err, context.Canceled) {
		t.Fatalf("error = %v, expected context.Canceled", err)
	}
	w.inFlight.Wait()
	testclient.Get(t, w.url, "X-API-Key: k").Expect(t, 429, `"rule":"plan"`)
}

func TestProxy_ForwardsPathAsSent(t *testing.T) {
	w := startProxy(t, twoPerKey, Config{}, testclient.Echo)
	for _, target := range []string{`/a%2Fb|c\d?q=1`, "/%6cogin;a=1", "//a/../b", "/é%2f"} {
		testclient.GetRaw(t, w.url, target).Expect(t, 200, "GET "+target+" ")
	}
}

func TestProxy_MalformedBodyIsNotRefunded(t *testing.T) {
	w := startProxy(t, twoPerKey, Config{}, testclient.Echo)
	for _, expected := range []int{400, 400, 429} {
		conn, err := net.Dial("tcp", strings.TrimPrefix(w.url, "http://"))
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		fmt.Fprint(conn, "POST / HTTP/1.1\r\nHost: app\r\nX-API-Key: k\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\nnot a length\r\n")
		if response, err := http.ReadResponse(bufio.NewReader(conn), nil); err != nil || response.StatusCode != expected {
			t.Fatalf("actual %v, %v; expected %d", response, err, expected)
		}
	}
}

func TestProxy_StreamHoldsSlot(t *testing.T) {
	finish := make(chan struct{})
	proxy := startProxy(t, oneSlot, Config{}, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "first")
		w.(http.Flusher).Flush()
		<-finish
	}).url
	response, err := http.Get(proxy)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if line, err := bufio.NewReader(response.Body).ReadString('\n'); line != "first\n" {
		t.Errorf("read %q, %v; expected the first line", line, err)
	}
	testclient.Get(t, proxy).Expect(t, 429, `"reason":"concurrency"`)
	close(finish)
	_, _ = io.Copy(io.Discard, response.Body)
	testclient.Get(t, proxy).Expect(t, 200)
}

func TestProxy_WebsocketHoldsSlot(t *testing.T) {
	w := startProxy(t, oneSlot, Config{}, testclient.EchoWebsocket)
	dial := func() *websocket.Conn {
		socket, _, err := websocket.Dial(t.Context(), w.url, nil)
		if err != nil {
			t.Fatal(err)
		}
		return socket
	}
	socket := dial()
	_ = socket.Write(t.Context(), websocket.MessageText, []byte("ping"))
	if _, message, err := socket.Read(t.Context()); string(message) != "ping" {
		t.Errorf("read %q, %v; expected ping", message, err)
	}
	testclient.Get(t, w.url).Expect(t, 429)
	_ = socket.CloseNow()
	testenv.WaitUntil(t, "the slot is free", func() bool { return w.peek(t, limiter.Request{}).Allowed })

	socket = dial()
	w.stop()
	if _, _, err := socket.Read(t.Context()); err == nil {
		t.Error("a websocket outlived the worker")
	}
}

const twoPerAddress = `rules: [{id: two, scope: ip, limit: 2, window: 2h}]`

func TestProxy_ForwardedForNeedsTrustedPeer(t *testing.T) {
	getStatuses := func(options Config, forwarded ...string) (statuses string) {
		proxy := startProxy(t, twoPerAddress, options, testclient.Echo).url
		for _, hops := range forwarded {
			statuses += fmt.Sprint(testclient.Get(t, proxy, "X-Forwarded-For: "+hops).Status, " ")
		}
		return statuses
	}
	if actual := getStatuses(Config{}, "192.0.2.1", "192.0.2.2", "192.0.2.3"); actual != "200 200 429 " {
		t.Errorf("statuses with forged addresses = %s, expected 200 200 429", actual)
	}
	behindProxy := Config{Identity: identity.Config{TrustedProxies: append([]identity.Network{identity.Network(netip.MustParsePrefix("10.0.0.0/8"))}, identity.Loopback...)}}
	if actual := getStatuses(behindProxy, "1.1.1.1, 192.0.2.1", "2.2.2.2, 192.0.2.1, 10.0.0.1", "3.3.3.3, 192.0.2.1", "192.0.2.2"); actual != "200 200 429 200 " {
		t.Errorf("statuses behind a proxy = %s, expected 200 200 429 200", actual)
	}
	testclient.Get(t, startProxy(t, twoPerAddress, behindProxy, testclient.Echo).url, "X-Forwarded-For: 192.0.2.1").Expect(t, 200, "for=192.0.2.1, 127.0.0.1.")
}

const twoPerKey = `rules: [{id: two, scope: key, limit: 2, window: 2h}]`

func TestClientBody_StaysCompleteAfterServerClosesIt(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := &clientBody{ReadCloser: r.Body}
		_, _ = io.Copy(io.Discard, body)
		_ = http.NewResponseController(w).Flush() // which closes r.Body
		_, err := body.Read(make([]byte, 1))
		_, _ = io.WriteString(w, err.Error())
	}))
	defer server.Close()
	testclient.Post(t, server.URL, "prompt").Expect(t, 200, "EOF")
}
