package push

import (
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter"
)

// expectUsageReport reads the first usage report of the server's next connection.
func (s *pipeServer) expectUsageReport(expectedCost int64) {
	s.t.Helper()
	report := s.readUntil(<-s.conns, func(message protocol.WorkerMessage) bool {
		return message.Report != nil && len(message.Report.Usage) > 0
	}).Report
	if len(report.Usage) != 1 || report.Usage[0].Cost != expectedCost {
		s.t.Errorf("usage = %+v, expected one row with cost %d", report.Usage, expectedCost)
	}
}

func TestAgent_RestartRestoresRulesAndReports(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dataDir := t.TempDir()
		server := newPipeServer(t)
		agent := server.startAgent(dataDir)
		expectAck(t, server.pushRules(server.acceptConn(), nil, newRuleSet(3, 10)), protocol.Ack{Revision: 3})
		expectLimit(t, agent, 10)
		if err := agent.Close(t.Context()); err != nil {
			t.Fatal(err)
		}
		paths, _ := filepath.Glob(filepath.Join(dataDir, "*"))
		for _, path := range paths {
			if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
				t.Errorf("%s: %v, %v, expected mode 0600", path, info, err)
			}
		}

		laterServer := newPipeServer(t)
		if l := laterServer.startAgent(dataDir).Limiter(); !l.Ready() || l.Revision() != 3 {
			t.Fatalf("Ready = %t, Revision = %d, expected true and 3", l.Ready(), l.Revision())
		}
		laterServer.expectUsageReport(1)
	})
}

func TestAgent_JournalsUsageWithinInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dataDir := t.TempDir()
		server := newPipeServer(t)
		server.isDown = true
		agent := server.startAgent(dataDir)
		if err := agent.Limiter().Apply(*newRuleSet(1, 10)); err != nil {
			t.Fatal(err)
		}
		for range 3 {
			expectLimit(t, agent, 10)
			time.Sleep(usageInterval)
			synctest.Wait()
		}
		crashImage := t.TempDir()
		if err := os.CopyFS(crashImage, os.DirFS(dataDir)); err != nil {
			t.Fatal(err)
		}
		laterServer := newPipeServer(t)
		laterServer.startAgent(crashImage)
		laterServer.expectUsageReport(3)
	})
}

func TestNewAgent_LocksDataDirUntilClose(t *testing.T) {
	config := Config{Server: "http://server.test", DataDir: filepath.Join(t.TempDir(), "new")}
	first, err := NewAgent(config)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := NewAgent(config); err == nil || !strings.Contains(err.Error(), config.DataDir) {
		t.Errorf("second NewAgent: error = %v, expected one that names the directory", err)
	}
	if err := first.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	second, err := NewAgent(config)
	if err != nil {
		t.Fatalf("NewAgent after Close: %v", err)
	}
	_ = second.Close(t.Context())
}

func TestNewAgent_InvalidServerIsNotQuoted(t *testing.T) {
	for _, server := range []string{
		"localhost:8080",
		"user:hunter2@server.test",
		"ftp://user:hunter2@server.test",
		"http://user:hunter2%@server.test",
		"http://user:1/hunter2@server.test",
		"http://user:1#hunter2@server.test",
		"http://server.test?token=hunter2",
	} {
		if _, err := NewAgent(Config{Server: server}); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: error = %v, expected one without the password", server, err)
		}
	}
}

func TestAgent_ConnectionErrorOmitsUserInfo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		logger := slog.New(slog.NewTextHandler(&log, nil))
		server := newPipeServer(t)
		server.isDown = true
		agent, err := NewAgent(Config{Server: "http://hunter2@server.test", HTTPClient: &http.Client{Transport: server}, Logger: logger})
		if err != nil {
			t.Fatal(err)
		}
		l := limiter.New(limiter.Config{Logger: discardLogger, MaxKeys: 1024})
		defer func() { _ = l.Close(t.Context()) }()
		agent.Start(l)
		synctest.Wait()
		_ = agent.Close(t.Context())
		if !strings.Contains(log.String(), "server.test") || strings.Contains(log.String(), "hunter2") {
			t.Errorf("log = %q, expected the host without the user information", log.String())
		}
	})
}
