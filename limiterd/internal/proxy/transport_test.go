package proxy

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiterd/internal/testclient"
)

func TestRoundTrip_DisconnectKeepsSlotUntilUpstreamResponds(t *testing.T) {
	const twoSlots = `rules: [{id: slots, scope: global, limit: 2, window: 1h, algorithm: concurrency}]`
	for _, scheme := range []string{"http", "h2c"} {
		t.Run(scheme, func(t *testing.T) {
			arrived := make(chan struct{}, 15)
			release := make(chan struct{})
			var canceledCount atomic.Int64
			upstream := testclient.StartUpstream(t, func(w http.ResponseWriter, r *http.Request) {
				arrived <- struct{}{}
				select {
				case <-release:
				case <-r.Context().Done():
					canceledCount.Add(1)
				}
				w.(http.Flusher).Flush()
				<-r.Context().Done() // once the headers are sent, the disconnect must arrive
			})
			proxy := startServer(t, twoSlots, Config{}, scheme+"://"+upstream)
			admittedCount := 0
			for range 15 {
				if sendAndDisconnect(t, proxy, arrived) {
					admittedCount++
				}
			}
			if admittedCount != 2 || canceledCount.Load() != 0 {
				t.Errorf("%d requests reached the upstream and %d were canceled, expected 2 and 0", admittedCount, canceledCount.Load())
			}
			close(release)
			proxy.inFlight.Wait()
			if decision := proxy.peek(t, limiter.Request{}); decision.Remaining != 2 {
				t.Errorf("%d slots are free, expected 2", decision.Remaining)
			}
		})
	}
}

// sendAndDisconnect sends a request, and reports whether it reached the upstream. If so, it closes the connection.
func sendAndDisconnect(t *testing.T, proxy testProxy, arrived <-chan struct{}) bool {
	ctx, disconnect := context.WithCancel(t.Context())
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, proxy.url, nil)
	done := make(chan struct{})
	go func() {
		defer close(done)
		if response, err := http.DefaultClient.Do(request); err == nil {
			response.Body.Close()
		}
	}()
	defer func() {
		disconnect()
		<-done
	}()
	select {
	case <-arrived:
		return true
	case <-done:
		return false
	}
}

func TestShutdown_CancelsRequestAwaitingUpstream(t *testing.T) {
	arrived := make(chan struct{})
	proxy := startProxy(t, oneSlot, Config{}, func(_ http.ResponseWriter, r *http.Request) {
		close(arrived)
		<-r.Context().Done()
	})
	go func() { _, _ = testclient.Do(http.DefaultClient, http.MethodGet, proxy.url, "") }()
	<-arrived
	proxy.stop()
	if decision := proxy.peek(t, limiter.Request{}); !decision.Allowed {
		t.Errorf("decision = %+v, expected a free slot", decision)
	}
}

func TestRoundTrip_HTTP2ClientReachesHTTP1Upstream(t *testing.T) {
	proxy := startProxy(t, twoPerKey, Config{}, testclient.Echo)
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	defer transport.CloseIdleConnections()
	for _, body := range []string{"", "hello"} {
		response, err := testclient.Do(&http.Client{Transport: transport}, http.MethodPut, proxy.url+"/a", body)
		testenv.RequireNoError(t, err)
		response.Expect(t, 200, "PUT /a body="+body+" ")
	}
}

func TestGetPlainAddress_AddsPortAndEncodesName(t *testing.T) {
	for text, expected := range map[string]string{
		"http://app": "app:80", "h2c://app:3000/v1": "app:3000", "http://[::1]": "[::1]:80", "http://bücher.test": "xn--bcher-kva.test:80",
	} {
		upstream, err := ParseUpstream(text)
		testenv.RequireNoError(t, err)
		if actual := getPlainAddress(upstream); actual != expected {
			t.Errorf("getPlainAddress(%s) = %q, expected %q", text, actual, expected)
		}
	}
}
