package push

import (
	"bufio"
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var discardLogger = slog.New(slog.DiscardHandler)

// pipeServer lets a test act as the server. Its connections are unbuffered in-memory pipes, which work on
// virtual time and make each Write wait for the agent's Read.
type pipeServer struct {
	t         *testing.T
	conns     chan *protocol.Conn
	isDown    bool
	dialTimes []time.Time
}

func newPipeServer(t *testing.T) *pipeServer {
	return &pipeServer{t: t, conns: make(chan *protocol.Conn, 100)}
}

type hijackableRecorder struct {
	*httptest.ResponseRecorder
	conn net.Conn
}

func (h hijackableRecorder) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return h.conn, bufio.NewReadWriter(bufio.NewReader(h.conn), bufio.NewWriter(h.conn)), nil
}

func (s *pipeServer) RoundTrip(request *http.Request) (*http.Response, error) {
	s.dialTimes = append(s.dialTimes, time.Now())
	if s.isDown {
		return nil, net.ErrClosed
	}
	clientEnd, serverEnd := net.Pipe()
	recorder := hijackableRecorder{httptest.NewRecorder(), serverEnd}
	conn, err := protocol.Accept(recorder, request)
	if err != nil {
		return nil, err
	}
	s.t.Cleanup(conn.Close)
	s.conns <- conn
	return &http.Response{StatusCode: recorder.Code, Header: recorder.Header(), Body: clientEnd}, nil
}

func (s *pipeServer) startAgent(dataDir string) *Agent {
	agent, err := NewAgent(Config{Server: "http://server.test", DataDir: dataDir, HTTPClient: &http.Client{Transport: s}, Logger: discardLogger})
	if err != nil {
		s.t.Fatal(err)
	}
	l := limiter.New(limiter.Config{Observer: agent, Logger: discardLogger, MaxKeys: 1024})
	agent.Start(l)
	s.t.Cleanup(func() {
		_ = agent.Close(context.Background())
		_ = l.Close(context.Background())
	})
	return agent
}

// readUntil returns the first message on conn that matches.
func (s *pipeServer) readUntil(conn *protocol.Conn, matches func(protocol.WorkerMessage) bool) protocol.WorkerMessage {
	s.t.Helper()
	for {
		var message protocol.WorkerMessage
		if err := conn.Read(&message); err != nil {
			s.t.Fatal(err)
		}
		if matches(message) {
			return message
		}
	}
}

func (s *pipeServer) acceptConn() *protocol.Conn {
	conn := <-s.conns
	s.readUntil(conn, func(message protocol.WorkerMessage) bool { return message.Hello != nil })
	return conn
}

// sendUpdate returns the agent's acknowledgement, or its request for the full set. update is a
// [protocol.RuleUpdate] or its JSON.
func (s *pipeServer) sendUpdate(conn *protocol.Conn, update any) protocol.WorkerMessage {
	s.t.Helper()
	go func() { _ = conn.Write(map[string]any{"update": update}) }()
	return s.readUntil(conn, func(message protocol.WorkerMessage) bool { return message.Ack != nil || message.Resend })
}

func (s *pipeServer) pushRules(conn *protocol.Conn, before, after *rule.Set) protocol.WorkerMessage {
	s.t.Helper()
	return s.sendUpdate(conn, protocol.NewRuleUpdate(before, after))
}

func newRuleSet(revision, limit int64) *rule.Set {
	plan := rule.Rule{ID: "plan", Scope: rule.ScopeTenant, Limit: limit, Window: "1h"}
	return &rule.Set{Revision: revision, Secret: rule.SecretFrom("test"), Rules: []rule.Rule{plan}}
}

// expectLimit makes one check as tenant acme, and compares the limit that was applied.
func expectLimit(t *testing.T, agent *Agent, expected int64) {
	t.Helper()
	decision, err := agent.Limiter().Check(t.Context(), limiter.Request{Tenant: "acme"})
	if err != nil || decision.Limit != expected {
		t.Fatalf("Limit = %d, %v, expected %d", decision.Limit, err, expected)
	}
}

func expectAck(t *testing.T, message protocol.WorkerMessage, expected protocol.Ack) {
	t.Helper()
	if message.Ack == nil || *message.Ack != expected {
		t.Fatalf("Ack = %+v, expected %+v", message.Ack, expected)
	}
}
