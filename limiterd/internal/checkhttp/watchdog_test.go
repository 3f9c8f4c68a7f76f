package checkhttp

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiterd/internal/entrypoint"
	"github.com/weir-limiter/weir/limiterd/internal/testclient"
)

func TestWatchdog_TimesOutSlowAndIdleConnections(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	w := startServer(t, twoPerKey, Config{})
	dial := func(request string) *bufio.Reader {
		conn, err := net.Dial("tcp", strings.TrimPrefix(w.url, "http://"))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		fmt.Fprint(conn, request)
		return bufio.NewReader(conn)
	}
	slow := dial("POST /check HTTP/1.1\r\nHost: weir\r\nContent-Length: 20\r\n\r\n{")
	idle := dial("GET /healthz HTTP/1.1\r\nHost: weir\r\n\r\n")
	if response, err := http.ReadResponse(idle, nil); err != nil || response.Body.Close() != nil {
		t.Fatal(err)
	}

	watchdog := &w.watchdog
	hasConnections := func(expected int) func() bool {
		return func() bool {
			count := 0
			for range watchdog.connections.Range {
				count++
			}
			return count == expected
		}
	}
	watchdog.seconds.Add(int64(entrypoint.ReadTimeout/time.Second) - 1)
	if text, _ := io.ReadAll(slow); !strings.Contains(string(text), "408") || !strings.Contains(string(text), "read timeout") {
		t.Errorf("response = %q, expected 408 with a read timeout", text)
	}
	testenv.WaitUntil(t, "only the idle connection is left", hasConnections(1))
	watchdog.seconds.Add(int64(entrypoint.IdleTimeout / time.Second))
	if text, err := io.ReadAll(idle); len(text) > 0 || err != nil {
		t.Errorf("the idle connection ended with %q, %v; expected a clean close", text, err)
	}
}

// exhaustedListener fails its first Accept as a process out of file descriptors does.
type exhaustedListener struct {
	net.Listener
	hasFailed bool
}

func (l *exhaustedListener) Accept() (net.Conn, error) {
	if !l.hasFailed {
		l.hasFailed = true
		return nil, &net.OpError{Op: "accept", Err: syscall.EMFILE}
	}
	return l.Listener.Accept()
}

func TestAccept_RetriesAfterEMFILE(t *testing.T) {
	url := startServer(t, twoPerKey, Config{}).serveThrough(t, func(l net.Listener) net.Listener { return &exhaustedListener{Listener: l} })
	if _, err := testclient.Do(&http.Client{Timeout: time.Minute}, http.MethodGet, url+"/healthz", ""); err != nil {
		t.Error(err)
	}
}
