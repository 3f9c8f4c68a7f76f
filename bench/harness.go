package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// harness starts the processes of one round, each pinned to its core, and terminates them afterwards.
type harness struct {
	settings
	ctx                  context.Context
	executable, binDir   string
	serverCore, loadCore string

	// The remaining fields belong to the current round. profilePath is empty without -profile.
	roundCtx              context.Context
	roundDir, profilePath string
	processes             []*process
}

type process struct {
	*exec.Cmd
	output bytes.Buffer
	exited chan struct{}
	// isMeasured is set if its CPU time is attributed to the row.
	isMeasured bool
}

// newHarness builds Weir's programs, and then pins this process to the load generator's core.
func newHarness(ctx context.Context, s settings) (h *harness, err error) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil || allowed.Count() < 2 {
		return nil, errors.New("the benchmark needs two cores")
	}
	var cores []string
	for core := 0; len(cores) < allowed.Count(); core++ {
		if allowed.IsSet(core) {
			cores = append(cores, strconv.Itoa(core))
		}
	}
	h = &harness{settings: s, ctx: ctx, serverCore: cores[0], loadCore: cores[len(cores)-1]}
	if h.executable, err = os.Executable(); err != nil {
		return nil, err
	}
	if s.profileDir != "" {
		if h.profileDir, err = filepath.Abs(s.profileDir); err != nil {
			return nil, err
		}
		if err := os.MkdirAll(h.profileDir, 0o755); err != nil {
			return nil, err
		}
	}
	if h.binDir, err = os.MkdirTemp("", "weir-bench"); err != nil {
		return nil, err
	}
	for _, command := range [][]string{
		{"go", "build", "-C", "..", "-o", h.binDir, "./cmd/..."},
		{"taskset", "--all-tasks", "--cpu-list", "--pid", h.loadCore, strconv.Itoa(os.Getpid())},
	} {
		if output, err := exec.CommandContext(ctx, command[0], command[1:]...).CombinedOutput(); err != nil {
			h.close()
			return nil, fmt.Errorf("%v: %w\n%s", command, err, output)
		}
	}
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(800) // The load generator has one core, and should spend it on requests.
	return h, nil
}

func (h *harness) close() { _ = os.RemoveAll(h.binDir) }

var nonWordPattern = regexp.MustCompile(`\W+`)

// runRound runs one round of a row, with new servers and data.
func (h *harness) runRound(table string, r row) (measured result, err error) {
	if h.profileDir != "" {
		h.profilePath = filepath.Join(h.profileDir, nonWordPattern.ReplaceAllString(strings.ToLower(table+" "+r.name), "-")+".pprof")
	}
	if h.roundDir, err = os.MkdirTemp(h.binDir, "round"); err != nil {
		return measured, err
	}
	var endRound context.CancelFunc
	h.roundCtx, endRound = context.WithCancel(h.ctx)
	defer endRound()
	measured, err = r.measure(h)
	for _, p := range slices.Backward(h.processes) {
		_ = p.Process.Kill()
		<-p.exited
		if err != nil && p.output.Len() > 0 {
			err = fmt.Errorf("%w\noutput of %s: %.1000s", err, filepath.Base(p.Args[3]), p.output.String())
		}
	}
	h.processes = nil
	return measured, errors.Join(err, os.RemoveAll(h.roundDir))
}

func (h *harness) startProcess(cores string, env []string, program string, args ...string) (*process, error) {
	command := exec.CommandContext(h.ctx, "taskset", append([]string{"--cpu-list", cores, program}, args...)...)
	p := &process{Cmd: command, exited: make(chan struct{}), isMeasured: cores == h.serverCore}
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "WEIR_") })
	p.Env = append(inherited, env...)
	p.Dir = h.roundDir
	p.Stdout, p.Stderr = &p.output, &p.output
	p.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := p.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.Wait()
		close(p.exited)
	}()
	h.processes = append(h.processes, p)
	return p, nil
}

// prioritizeLoad gives the other processes on the load generator's core, such as the control plane, the idle
// scheduling class. Their time slices would otherwise be measured as the target's latency.
func (h *harness) prioritizeLoad() error {
	for _, p := range h.processes {
		if !p.isMeasured {
			if output, err := exec.CommandContext(h.ctx, "chrt", "--all-tasks", "--idle", "--pid", "0", strconv.Itoa(p.Process.Pid)).CombinedOutput(); err != nil {
				return fmt.Errorf("chrt: %w\n%s", err, output)
			}
		}
	}
	return nil
}

// startServer starts a server, and waits until it listens on address.
func (h *harness) startServer(cores, address string, env []string, program string, args ...string) error {
	p, err := h.startProcess(cores, env, program, args...)
	if err != nil {
		return err
	}
	return h.waitUntilReady(p, func() error {
		conn, err := net.Dial("tcp", address)
		if err == nil {
			err = conn.Close()
		}
		return err
	})
}

func (h *harness) waitUntilReady(p *process, ready func() error) error {
	for deadline := time.Now().Add(time.Minute); ; {
		err := ready()
		if err == nil || time.Now().After(deadline) {
			return err
		}
		select {
		case <-p.exited:
			return fmt.Errorf("%s exited during startup", p.Args[3])
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// readCPUTime returns the CPU time that the measured processes have used so far.
func (h *harness) readCPUTime() (total time.Duration, err error) {
	for _, p := range h.processes {
		if p.isMeasured {
			var used unix.Timespec
			const scheduledTime = 2 // with the pid, this names the process's CPU clock, as clock_getcpuclockid does
			if err := unix.ClockGettime(int32(^p.Process.Pid<<3|scheduledTime), &used); err != nil {
				return 0, fmt.Errorf("the CPU time of %s: %w", p.Args[3], err)
			}
			total += time.Duration(used.Nano())
		}
	}
	return total, nil
}

func findFreeAddress() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}
