// Package testenv starts real servers and programs for tests, on loopback. Every process terminates with its
// test, or at the latest with the test binary, even if that is killed.
//
// Under -short, the helpers that are slow to start skip the test: everything except a single Redis.
package testenv

import (
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"
)

// waitTimeout is long because tests must pass on a loaded machine, under the race detector.
const waitTimeout = time.Minute

// extraProgramDirs lists where packages put programs without adding them to PATH.
var extraProgramDirs = []string{"/usr/lib/postgresql/*/bin", "/usr/sbin"}

// slowPrograms lists the programs whose tests are skipped under -short.
var slowPrograms = []string{"initdb", "pgbouncer", "chromium", "nginx", "haproxy", "caddy", "traefik", "promtool", "helm"}

// RequireProgram returns the path of an installed program. If it is missing, see [SkipUnavailable].
func RequireProgram(t testing.TB, name string) string {
	t.Helper()
	if slices.Contains(slowPrograms, name) {
		SkipIfShort(t)
	}
	if path, err := exec.LookPath(name); err == nil {
		return path
	}
	for _, directory := range extraProgramDirs {
		if paths, _ := filepath.Glob(filepath.Join(directory, name)); len(paths) > 0 {
			return paths[len(paths)-1]
		}
	}
	SkipUnavailable(t, name+" is not installed")
	return ""
}

// SkipUnavailable skips a test whose prerequisite is missing. Under CI=true it fails the test instead.
func SkipUnavailable(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("%s, and CI=true forbids skipping tests", reason)
	}
	t.Skip(reason)
}

// SkipIfShort skips a slow test under -short.
func SkipIfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("slow test skipped under -short")
	}
}

// ReservePort returns a loopback port that nothing listens on. It is below the kernel's ephemeral
// range, and the UDP port of the same number stays bound until the test ends, so that no other test selects it.
func ReservePort(t testing.TB) int {
	t.Helper()
	const firstPort, portCount = 12000, 20000
	for range portCount {
		port := firstPort + rand.IntN(portCount)
		addr := "127.0.0.1:" + strconv.Itoa(port)
		reservation, err := net.ListenPacket("udp", addr)
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = reservation.Close() })
		if listener, err := net.Listen("tcp", addr); err == nil {
			RequireNoError(t, listener.Close())
			return port
		}
	}
	t.Fatal("no port is free")
	return 0
}

// ReserveAddr is [ReservePort] as host:port.
func ReserveAddr(t testing.TB) string {
	t.Helper()
	return "127.0.0.1:" + strconv.Itoa(ReservePort(t))
}

// WaitUntil polls condition until it returns true, and fails the test after a minute.
func WaitUntil(t testing.TB, description string, condition func() bool) {
	t.Helper()
	deadline := time.Now().Add(waitTimeout)
	for interval := time.Millisecond; !condition(); interval = min(2*interval, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out after %s waiting until %s", waitTimeout, description)
		}
		time.Sleep(interval)
	}
}

// RequireNoError ends the test if err is not nil.
func RequireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
