package testenv

import (
	"bufio"
	"net"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// RedisServer is a private Redis that keeps nothing on disk.
type RedisServer struct {
	URL  string
	Addr string

	t       testing.TB
	port    string
	args    []string
	process *Process
}

// StartRedis starts a server for this test alone. The arguments go to redis-server.
func StartRedis(t testing.TB, extraArgs ...string) *RedisServer {
	t.Helper()
	return startRedisProcess(t, append([]string{"--save", "", "--repl-diskless-sync-delay", "0"}, extraArgs...))
}

func startRedisProcess(t testing.TB, args []string) *RedisServer {
	t.Helper()
	port := strconv.Itoa(ReservePort(t))
	s := &RedisServer{t: t, port: port, Addr: "127.0.0.1:" + port, URL: "redis://127.0.0.1:" + port}
	s.args = append(args, "--bind", "127.0.0.1", "--port", port, "--dir", t.TempDir())
	s.start()
	return s
}

func (s *RedisServer) start() {
	s.t.Helper()
	s.process = Start(s.t, "redis-server", s.args...)
	WaitUntil(s.t, "Redis isResponding", func() bool {
		if s.process.Exited() {
			s.t.Fatal("Redis exited")
		}
		return s.isResponding()
	})
}

// isResponding accepts any reply, because a server that requires a password rejects PING.
func (s *RedisServer) isResponding() bool {
	conn, err := net.Dial("tcp", s.Addr)
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	_, _ = conn.Write([]byte("PING\r\n"))
	_, err = bufio.NewReader(conn).ReadString('\n')
	return err == nil
}

// Do runs one command, which must succeed, and returns the reply as redis-cli prints it.
func (s *RedisServer) Do(command ...string) string {
	s.t.Helper()
	reply, err := s.runCLI(command...)
	if err != nil {
		s.t.Fatalf("%s: %v: %s", strings.Join(command, " "), err, reply)
	}
	return reply
}

func (s *RedisServer) runCLI(command ...string) (string, error) {
	args := append([]string{"-e", "-h", "127.0.0.1", "-p", s.port}, command...)
	reply, err := exec.Command(RequireProgram(s.t, "redis-cli"), args...).CombinedOutput()
	return strings.TrimSpace(string(reply)), err
}

// ReplicateFrom makes the server a replica, and waits until it has the primary's data.
func (s *RedisServer) ReplicateFrom(primary *RedisServer) {
	s.t.Helper()
	s.Do("REPLICAOF", "127.0.0.1", primary.port)
	s.WaitForReply("master_link_status:up", "INFO", "replication")
}

// WaitForPromotion waits until a replica has become a primary.
func (s *RedisServer) WaitForPromotion() {
	s.t.Helper()
	s.WaitForReply("role:master", "INFO", "replication")
}

// WaitForReply repeats a command until its reply contains expected. It ignores errors, because a failover
// closes connections.
func (s *RedisServer) WaitForReply(expected string, command ...string) {
	s.t.Helper()
	WaitUntil(s.t, "the reply of Redis contains "+expected, func() bool {
		reply, _ := s.runCLI(command...)
		return strings.Contains(reply, expected)
	})
}

// Process is the server's current process.
func (s *RedisServer) Process() *Process { return s.process }

// Freeze suspends the server and leaves its connections open.
func (s *RedisServer) Freeze() { s.process.Signal(syscall.SIGSTOP) }

// Thaw undoes Freeze.
func (s *RedisServer) Thaw() { s.process.Signal(syscall.SIGCONT) }

// Kill sends SIGKILL to the server.
func (s *RedisServer) Kill() { s.process.Kill() }

// Restart kills the server if it runs, and starts an empty one at the same address.
func (s *RedisServer) Restart() {
	s.t.Helper()
	s.Kill()
	s.start()
}

// StartLatencyProxy returns a URL that reaches the server with an additional roundTrip of latency. For zero it returns
// the server's own URL.
func (s *RedisServer) StartLatencyProxy(roundTrip time.Duration) (url string) {
	s.t.Helper()
	if roundTrip == 0 {
		return s.URL
	}
	proxy := StartFaultProxy(s.t, s.Addr)
	proxy.AddLatency(roundTrip / 2)
	return "redis://" + proxy.Addr
}
