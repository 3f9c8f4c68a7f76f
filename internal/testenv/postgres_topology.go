package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
)

// StartStandby starts a read-only streaming replica of s.
func (s *PostgresServer) StartStandby() *PostgresServer {
	s.t.Helper()
	standby := newPostgresServer(s.t)
	output, err := standby.buildCommand("pg_basebackup", "--dbname", s.URL, "--write-recovery-conf", "--checkpoint=fast", "--no-sync").CombinedOutput()
	if err != nil {
		s.t.Fatalf("pg_basebackup: %v\n%s", err, output)
	}
	standby.Start()
	return standby
}

// Execute runs one SQL statement as the superuser.
func (s *PostgresServer) Execute(statement string) {
	s.t.Helper()
	RequireNoError(s.t, executeSQL(s.URL, statement))
}

// pgBouncerConfig has a small pool and rotates its connections, so that consecutive transactions of one client
// run in different sessions.
const pgBouncerConfig = `[databases]
postgres = host=127.0.0.1 port=%d user=weir
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 4
server_round_robin = 1
`

// StartPgBouncer starts PgBouncer in transaction mode in front of s, and returns its database URL.
func (s *PostgresServer) StartPgBouncer() string {
	s.t.Helper()
	port := ReservePort(s.t)
	configPath := filepath.Join(s.directory, "pgbouncer.ini")
	RequireNoError(s.t, os.WriteFile(configPath, fmt.Appendf(nil, pgBouncerConfig, s.port, port), 0o644))
	command := exec.Command(RequireProgram(s.t, "pgbouncer"), configPath)
	command.SysProcAttr = &syscall.SysProcAttr{Credential: s.owner}
	start(s.t, command, syscall.SIGKILL)
	databaseURL := "postgres://weir@127.0.0.1:" + strconv.Itoa(port) + "/postgres?sslmode=disable"
	WaitUntil(s.t, "PgBouncer accepts connections", func() bool { return executeSQL(databaseURL, "SELECT 1") == nil })
	return databaseURL
}
