package testenv

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Process is a running program.
type Process struct {
	t          testing.TB
	cmd        *exec.Cmd
	outputPath string
	exited     chan struct{}
	err        error
}

// Start runs a program, given by path or by name as for [RequireProgram], until the test ends. It sees none
// of the caller's WEIR_ variables. If the test fails, the end of its output is logged.
func Start(t testing.TB, name string, args ...string) *Process {
	t.Helper()
	return StartEnv(t, nil, name, args...)
}

// StartEnv is [Start] with more environment variables, each NAME=value.
func StartEnv(t testing.TB, env []string, name string, args ...string) *Process {
	t.Helper()
	cmd := exec.Command(RequireProgram(t, name), args...)
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "WEIR_") }), env...)
	return start(t, cmd, syscall.SIGKILL)
}

// start runs cmd in a process group of its own, which receives stopSignal when the test ends.
func start(t testing.TB, cmd *exec.Cmd, stopSignal syscall.Signal) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, outputPath: filepath.Join(t.TempDir(), "output"), exited: make(chan struct{})}
	cancelAtExit := launch(t, cmd, p.outputPath, stopSignal)
	go func() {
		p.err = cmd.Wait()
		cancelAtExit()
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.terminate(stopSignal)
		if output := p.Output(); t.Failed() && output != "" {
			t.Logf("%s wrote:\n%s", filepath.Base(cmd.Path), output[max(0, len(output)-4000):])
		}
	})
	return p
}

func launch(t testing.TB, cmd *exec.Cmd, outputPath string, stopSignal syscall.Signal) (cancelAtExit func()) {
	t.Helper()
	output, err := os.Create(outputPath)
	RequireNoError(t, err)
	defer output.Close()
	cmd.Stdout, cmd.Stderr = output, output
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setpgid = true
	RequireNoError(t, cmd.Start())
	return runAtExit(t, `kill -"$1" -"$2"`, strconv.Itoa(int(stopSignal)), strconv.Itoa(cmd.Process.Pid))
}

// exitPipes references the pipes of [runAtExit], which the garbage collector would otherwise close.
var exitPipes sync.Map

// runAtExit runs script when the test binary exits: a shell blocks on a pipe that closes at that moment.
func runAtExit(t testing.TB, script string, args ...string) (cancelAtExit func()) {
	t.Helper()
	shell := exec.Command("sh", append([]string{"-c", "read -r _; " + script, "sh"}, args...)...)
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	exitPipe, err := shell.StdinPipe()
	RequireNoError(t, err)
	RequireNoError(t, shell.Start())
	exitPipes.Store(shell, exitPipe)
	return func() {
		_ = shell.Process.Kill()
		_ = shell.Wait()
		exitPipes.Delete(shell)
	}
}

// Pid is the id of the process.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Signal sends a signal, unless the process has exited.
func (p *Process) Signal(signal os.Signal) {
	if err := p.cmd.Process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		p.t.Errorf("signal %s: %v", p.cmd.Path, err)
	}
}

// Kill sends SIGKILL to the process group and waits for the process to exit.
func (p *Process) Kill() { p.terminate(syscall.SIGKILL) }

func (p *Process) terminate(signal syscall.Signal) {
	if !p.Exited() {
		_ = syscall.Kill(-p.Pid(), signal)
		_ = syscall.Kill(-p.Pid(), syscall.SIGCONT)
	}
	<-p.exited
}

// Exited reports whether the process has exited.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Wait returns the exit error of the process, and fails the test if that takes a minute.
func (p *Process) Wait() error {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(waitTimeout):
		p.t.Fatalf("%s did not exit within %s", p.cmd.Path, waitTimeout)
	}
	return p.err
}

// Output is everything written so far to standard output and standard error.
func (p *Process) Output() string {
	output, _ := os.ReadFile(p.outputPath)
	return string(output)
}
