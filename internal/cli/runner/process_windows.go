package runner

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

func catch(c chan<- os.Signal) { signal.Notify(c, os.Interrupt, syscall.SIGTERM) }

func asksToEnd(os.Signal) bool { return true }

func endAsInterrupted() {}

// process is the command, in a job object that its descendants inherit. The
// system ends that job if this process dies first.
type process struct {
	exited chan exit
	job    windows.Handle
	asked  bool // the command has ended, and the run waits for what it left
	killed bool
}

func enclosingTags() []string { return nil }

func newProcess(string) (*process, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, fmt.Errorf("creating a job object: %w", err)
	}
	return &process{exited: make(chan exit, 1), job: job}, nil
}

func (p *process) start(cmd *exec.Cmd, _ func() time.Time) error {
	if err := errors.Join(p.setLimits(windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE), cmd.Start()); err != nil {
		return cannotRun(cmd.Args[0], err)
	}
	var assigned error
	err := cmd.Process.WithHandle(func(handle uintptr) {
		assigned = windows.AssignProcessToJobObject(p.job, windows.Handle(handle))
	})
	if err := errors.Join(err, assigned); err != nil {
		_ = cmd.Process.Kill()
		return cannotRun(cmd.Args[0], fmt.Errorf("putting the command in a job object: %w", err))
	}
	go func() {
		_ = cmd.Wait()
		p.exited <- exit{status: cmd.ProcessState.ExitCode()}
	}()
	return nil
}

// extend has nothing to do: only this process watches the lease.
func (p *process) extend(time.Time) {}

func (p *process) setLimits(flags uint32) error {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = flags
	_, err := windows.SetInformationJobObject(p.job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	return err
}

// forward passes nothing on, since the console gave the command its own Ctrl-C. One
// that comes after the command has ended kills what is left, which may have no console.
func (p *process) forward(os.Signal) {
	if p.asked {
		p.kill()
	}
}

func (p *process) heard(syscall.Signal) {}

func (p *process) stopping() bool { return false }

func (p *process) askOrphans() { p.asked = true }

// terminate kills, since Windows has no way to ask a process to end.
func (p *process) terminate() { p.kill() }

func (p *process) kill() {
	_ = windows.TerminateJobObject(p.job, StatusLost)
	p.killed = true
}

func (p *process) running() bool {
	var accounts struct { // JOBOBJECT_BASIC_ACCOUNTING_INFORMATION
		_      [4]int64
		_, _   uint32
		active uint32
		_      uint32
	}
	err := windows.QueryInformationJobObject(p.job, windows.JobObjectBasicAccountingInformation,
		uintptr(unsafe.Pointer(&accounts)), uint32(unsafe.Sizeof(accounts)), nil)
	return !p.killed && err == nil && accounts.active > 0
}

// detach spares what the command chose to leave in the background.
func (p *process) detach() { _ = p.setLimits(0) }

func (p *process) close() { _ = windows.CloseHandle(p.job) }
