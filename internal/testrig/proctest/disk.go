package proctest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lockd/lockd/internal/testrig/testenv"
)

// SlowDisk returns a Node.Wrapper under which every fsync takes this much longer.
func SlowDisk(t testing.TB, delay time.Duration) []string {
	t.Helper()
	// With -D the node stays the child process, and so gets the signals.
	return append(delaySyncs(t, delay), "-D", "--seccomp-bpf")
}

// StallSyncs makes every fsync of a running node hang, until resume is called
// or the test ends. Its other writes go through.
func StallSyncs(t testing.TB, n *Node) (resume func()) {
	t.Helper()
	args := append(delaySyncs(t, time.Hour), "-p", strconv.Itoa(n.PID()))
	tracer := exec.Command(args[0], args[1:]...)
	tracer.SysProcAttr = DieWithParent()
	// strace would miss a thread that began while it was attaching.
	testenv.Check(t, Freeze(n), tracer.Start())
	resume = sync.OnceFunc(func() {
		_ = tracer.Process.Kill() // it ends with the node, which may be gone
		_ = tracer.Wait()
	})
	t.Cleanup(resume)
	testenv.Eventually(t, "strace has every thread of "+n.Name, func() bool {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", n.PID()))
		return !slices.ContainsFunc(threads, func(path string) bool {
			status, _ := os.ReadFile(path) // the thread may have ended
			return strings.Contains(string(status), "TracerPid:\t0\n")
		})
	})
	testenv.Check(t, Thaw(n))
	return resume
}

func delaySyncs(t testing.TB, delay time.Duration) []string {
	t.Helper()
	strace := testenv.Program(t, "strace")
	testenv.Need(t, execute(strace, "-o", os.DevNull, "true"))
	return []string{
		strace, "-f", "-qq", "-o", os.DevNull, "-e", "trace=fsync,fdatasync",
		"-e", fmt.Sprint("inject=fsync,fdatasync:delay_exit=", delay.Microseconds()),
	}
}

// Volume is a file system of its own, on a loop device. It needs root.
type Volume struct {
	t           testing.TB
	image, path string
}

// NewVolume mounts an empty volume until the test ends. Make it before the
// cluster that uses it, so that the nodes are gone when it is unmounted.
func NewVolume(t testing.TB, bytes int64) *Volume {
	t.Helper()
	testenv.Program(t, "fsfreeze")
	dir := t.TempDir()
	v := &Volume{t, filepath.Join(dir, "image"), filepath.Join(dir, "mount")}
	testenv.Check(t, os.Mkdir(v.path, 0o700), os.WriteFile(v.image, nil, 0o600), os.Truncate(v.image, bytes))
	testenv.Check(t, execute(testenv.Program(t, "mkfs.ext4"), "-q", "-m", "0", "-b", "4096", v.image))
	testenv.Need(t, execute("mount", "-o", "loop", v.image, v.path))
	t.Cleanup(func() { testenv.Check(t, execute("umount", v.path)) })
	return v
}

// Hold puts a node's data directory on the volume. Its log stays outside.
func (v *Volume) Hold(n *Node) {
	v.t.Helper()
	dir := filepath.Join(v.path, n.Name)
	testenv.Check(v.t, os.Mkdir(dir, 0o700), os.Symlink(dir, n.Dir))
}

// Stall makes every write to the volume hang, until resume is called or the
// test ends. Meanwhile a process that is writing cannot even be killed.
func (v *Volume) Stall() (resume func()) {
	v.t.Helper()
	testenv.Check(v.t, execute("fsfreeze", "--freeze", v.path))
	resume = sync.OnceFunc(func() { testenv.Check(v.t, execute("fsfreeze", "--unfreeze", v.path)) })
	v.t.Cleanup(resume)
	return resume
}

// CutPower loses whatever has not reached the disk, and attaches the volume again.
// No process may be using it.
func (v *Volume) CutPower() {
	v.t.Helper()
	onDisk := v.image + ".cut"
	testenv.Check(v.t, execute("cp", v.image, onDisk), execute("umount", v.path), os.Rename(onDisk, v.image), execute("mount", "-o", "loop", v.image, v.path))
}

// Fill uses up all the room on the volume, until free is called.
func (v *Volume) Fill() (free func()) {
	v.t.Helper()
	filler, err := os.Create(filepath.Join(v.path, "filler"))
	testenv.Check(v.t, err)
	defer filler.Close()
	for block := make([]byte, 4096); err == nil; {
		_, err = filler.Write(block)
	}
	return func() { testenv.Check(v.t, os.Remove(filler.Name())) }
}

func execute(program string, args ...string) error {
	out, err := exec.Command(program, args...).CombinedOutput()
	if err != nil {
		return errors.Join(fmt.Errorf("%s: %s", program, out), err)
	}
	return nil
}
