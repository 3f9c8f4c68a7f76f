package testenv

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
)

// PostgresServer is a private Postgres that a test may stop and start.
type PostgresServer struct {
	// URL names an empty database.
	URL  string
	Addr string

	t         testing.TB
	directory string
	port      int
	owner     *syscall.Credential
	process   *Process
}

var shared struct {
	sync.Mutex
	server    *PostgresServer
	databases int
}

// CreateDatabase returns the URL of a fresh database, on a server that the test binary's tests share.
func CreateDatabase(t testing.TB) string {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.server == nil {
		server := initPostgres(t)
		launch(t, server.buildServeCommand(), filepath.Join(server.directory, "output"), syscall.SIGQUIT)
		server.waitUntilReady()
		shared.server = server
	}
	shared.databases++
	name := "test" + strconv.Itoa(shared.databases)
	RequireNoError(t, executeSQL(shared.server.URL, "CREATE DATABASE "+name))
	return shared.server.formatURL(name)
}

// StartPostgres starts a server for this test alone.
func StartPostgres(t testing.TB) *PostgresServer {
	t.Helper()
	server := initPostgres(t)
	server.Start()
	return server
}

// Start starts the server, with the same data and port after [PostgresServer.Stop].
func (s *PostgresServer) Start() {
	s.t.Helper()
	s.process = start(s.t, s.buildServeCommand(), syscall.SIGQUIT)
	s.waitUntilReady()
}

// Stop simulates a crash: connections close, and the next start replays the write-ahead log.
func (s *PostgresServer) Stop() { s.process.terminate(syscall.SIGQUIT) }

// Freeze suspends the server and leaves its connections open, until thaw is called.
func (s *PostgresServer) Freeze() (thaw func()) { return s.process.Freeze() }

// Process is the server's current process.
func (s *PostgresServer) Process() *Process { return s.process }

// newPostgresServer reserves a port and a directory, without creating the data.
func newPostgresServer(t testing.TB) *PostgresServer {
	t.Helper()
	RequireProgram(t, "initdb")
	// Not t.TempDir: another user may have to reach it, and a shared server outlives the test.
	s := &PostgresServer{t: t, directory: createTempDirUntilExit(t), port: ReservePort(t)}
	s.URL = s.formatURL("postgres")
	s.Addr = "127.0.0.1:" + strconv.Itoa(s.port)
	if os.Geteuid() == 0 { // Postgres refuses to run as root
		nobody, err := user.Lookup("nobody")
		RequireNoError(t, err)
		uid, _ := strconv.Atoi(nobody.Uid)
		gid, _ := strconv.Atoi(nobody.Gid)
		s.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
		RequireNoError(t, os.Chown(s.directory, uid, gid))
	}
	return s
}

func initPostgres(t testing.TB) *PostgresServer {
	t.Helper()
	s := newPostgresServer(t)
	output, err := s.buildCommand("initdb", "--username=weir", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync").CombinedOutput()
	if err != nil {
		t.Fatalf("initdb: %v\n%s", err, output)
	}
	return s
}

func (s *PostgresServer) buildServeCommand() *exec.Cmd {
	return s.buildCommand("postgres", "-p", strconv.Itoa(s.port), "-c", "listen_addresses=127.0.0.1",
		"-c", "unix_socket_directories=", "-c", "fsync=off", "-c", "shared_buffers=32MB", "-c", "max_connections=200")
}

func (s *PostgresServer) buildCommand(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(RequireProgram(s.t, name), append([]string{"-D", filepath.Join(s.directory, "data")}, args...)...)
	cmd.Dir = s.directory
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.owner}
	return cmd
}

func (s *PostgresServer) waitUntilReady() {
	s.t.Helper()
	WaitUntil(s.t, "Postgres accepts connections", func() bool { return executeSQL(s.URL, "SELECT 1") == nil })
}

func (s *PostgresServer) formatURL(database string) string {
	return fmt.Sprintf("postgres://weir@127.0.0.1:%d/%s?sslmode=disable", s.port, database)
}

func executeSQL(url, statement string) error {
	ctx, cancel := context.WithTimeout(context.Background(), waitTimeout)
	defer cancel()
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statement)
	return err
}

// createTempDirUntilExit makes a directory that is removed once the test binary and its servers have ended.
func createTempDirUntilExit(t testing.TB) string {
	t.Helper()
	directory, err := os.MkdirTemp("", "weir-test-")
	RequireNoError(t, err)
	runAtExit(t, `sleep 2; rm -rf "$1"`, directory)
	return directory
}
