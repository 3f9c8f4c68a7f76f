package clients

import (
	"encoding/json"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiterd"
)

const checkToken = "the-check-token"

// workerSet is the workers of one scenario. Those that are up sit behind a relay that tracks connections.
type workerSet struct {
	urls []string

	mutex       sync.Mutex
	connections []net.Conn
}

func writeRulesFile(t *testing.T, rules []fields) string {
	encoded, err := json.Marshal(fields{"rules": append([]fields{}, rules...)})
	testenv.RequireNoError(t, err)
	path := filepath.Join(t.TempDir(), "rules.json")
	testenv.RequireNoError(t, os.WriteFile(path, encoded, 0o600))
	return path
}

func startWorkers(t *testing.T, rules []fields, states []string) *workerSet {
	if states == nil {
		states = []string{"up"}
	}
	set := &workerSet{}
	for _, state := range states {
		var address string
		switch state {
		case "up":
			address = set.startRelay(t, startWorker(t, limiterd.Config{Rules: []string{writeRulesFile(t, rules)}}))
		case "no_rules":
			address = startWorker(t, limiterd.Config{Server: "http://" + testenv.ReserveAddr(t), Token: "unused"})
		case "unresponsive":
			address = listenOnLoopback(t).Addr().String()
		case "down":
			address = testenv.ReserveAddr(t)
		default:
			t.Fatalf("unknown worker state %q", state)
		}
		set.urls = append(set.urls, "http://"+address)
	}
	t.Cleanup(set.closeConnections)
	return set
}

func startWorker(t *testing.T, config limiterd.Config) (address string) {
	config.Standalone = true
	config.Listen = "127.0.0.1:0"
	config.CheckToken = checkToken
	config.Logger = slog.New(slog.DiscardHandler)
	worker, err := limiterd.Start(t.Context(), config)
	testenv.RequireNoError(t, err)
	t.Cleanup(func() { _ = worker.Wait() })
	return strings.TrimPrefix(worker.URL(), "http://")
}

func listenOnLoopback(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", testenv.ReserveAddr(t))
	testenv.RequireNoError(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}

func (s *workerSet) startRelay(t *testing.T, target string) (address string) {
	listener := listenOnLoopback(t)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			s.mutex.Lock()
			s.connections = append(s.connections, conn)
			s.mutex.Unlock()
			go relayConnection(conn, target)
		}
	}()
	return listener.Addr().String()
}

func relayConnection(conn net.Conn, target string) {
	defer conn.Close()
	upstream, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer upstream.Close()
	go func() { _, _ = io.Copy(conn, upstream) }()
	_, _ = io.Copy(upstream, conn)
}

func (s *workerSet) countConnections() int {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return len(s.connections)
}

func (s *workerSet) closeConnections() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, conn := range s.connections {
		conn.Close()
	}
}
