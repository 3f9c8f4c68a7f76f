package testenv

import (
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// listProcessTree lists the process and its children. Postgres has one child per
// connection, each in its own process group.
func (p *Process) listProcessTree() []int {
	pids := []int{p.Pid()}
	children, _ := exec.Command(RequireProgram(p.t, "pgrep"), "-P", strconv.Itoa(p.Pid())).Output() // it fails if there are none
	for child := range strings.FieldsSeq(string(children)) {
		if pid, err := strconv.Atoi(child); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// Freeze stops the process and its children, and leaves their connections open, until thaw is called.
func (p *Process) Freeze() (thaw func()) {
	p.Signal(syscall.SIGSTOP) // first, so that it starts no more children
	pids := p.listProcessTree()
	signalAll := func(signal syscall.Signal) {
		for _, pid := range pids {
			_ = syscall.Kill(pid, signal) // a child may have exited
		}
	}
	signalAll(syscall.SIGSTOP)
	thaw = sync.OnceFunc(func() { signalAll(syscall.SIGCONT) })
	p.t.Cleanup(thaw)
	return thaw
}

// FillDisk makes every write to a file fail, for the process and its children, until restore is called.
// Its output is a file too. It needs Linux.
func (p *Process) FillDisk() (restore func()) {
	p.t.Helper()
	setFileSizeLimit := func(size string) error {
		var parentErr error
		for i, pid := range p.listProcessTree() {
			cmd := exec.Command(RequireProgram(p.t, "prlimit"), "--pid", strconv.Itoa(pid), "--fsize="+size+":")
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: p.cmd.SysProcAttr.Credential}
			if err := cmd.Run(); i == 0 { // a child may have exited
				parentErr = err
			}
		}
		return parentErr
	}
	RequireNoError(p.t, setFileSizeLimit("0"))
	return func() {
		if !p.Exited() {
			_ = setFileSizeLimit("unlimited") // a failed write may terminate it at any moment
		}
	}
}
