package rawio

import (
	"context"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"
	"time"
	"unsafe"
)

// On one processor, the collector runs only while the sleeping goroutine sleeps, as it
// mostly does on a busy machine.
func TestTheCollectorCanStopTheGoroutineThatKeepsTheMonitorAwake(t *testing.T) {
	const inChild = "RAWIO_TEST_CHILD"
	if os.Getenv(inChild) != "" {
		KeepMonitorAwake()
		for range 50 {
			time.Sleep(time.Millisecond)
			runtime.GC()
		}
		return
	}
	runtime.LockOSThread() // for good, so that the thread ends with the test
	var allowed, one [128]byte
	_, _, _ = syscall.RawSyscall(syscall.SYS_SCHED_GETAFFINITY, 0, uintptr(len(allowed)), uintptr(unsafe.Pointer(&allowed)))
	for i, cpus := range allowed {
		if cpus != 0 {
			one[i] = cpus & -cpus
			break
		}
	}
	if _, _, errno := syscall.RawSyscall(syscall.SYS_SCHED_SETAFFINITY, 0, uintptr(len(one)), uintptr(unsafe.Pointer(&one))); errno != 0 {
		t.Fatal(errno)
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	child := exec.CommandContext(ctx, os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), inChild+"=1")
	if out, err := child.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}
