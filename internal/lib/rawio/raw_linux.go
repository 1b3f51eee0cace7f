//go:build !race

package rawio

import (
	"io"
	"net"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"
	"unsafe"
)

func call(trap, fd uintptr, data []byte) (int, syscall.Errno) {
	for {
		n, _, errno := syscall.RawSyscall(trap, fd, uintptr(unsafe.Pointer(unsafe.SliceData(data))), uintptr(len(data)))
		if errno == 0 {
			return int(n), 0
		}
		if errno != syscall.EINTR {
			return 0, errno
		}
	}
}

// Conn returns a connection like conn, deadlines included.
func Conn(conn net.Conn) net.Conn {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return conn
	}
	c := &rawConn{Conn: conn, tcp: tcp}
	c.raw, _ = tcp.SyscallConn() // fails only for a nil connection
	c.in.attempt = func(fd uintptr) bool {
		c.in.done, c.in.errno = call(syscall.SYS_READ, fd, c.in.data)
		return c.in.errno != syscall.EAGAIN
	}
	c.out.attempt = func(fd uintptr) bool {
		for c.out.errno = 0; c.out.errno == 0 && c.out.done < len(c.out.data); {
			var n int
			n, c.out.errno = call(syscall.SYS_WRITE, fd, c.out.data[c.out.done:])
			c.out.done += n
		}
		return c.out.errno != syscall.EAGAIN
	}
	c.poll.attempt = func(fd uintptr) {
		c.poll.socket = pollFD{fd: int32(fd), events: pollOut}
		var now syscall.Timespec
		_, _, _ = syscall.RawSyscall6(syscall.SYS_PPOLL, uintptr(unsafe.Pointer(&c.poll.socket)), 1, uintptr(unsafe.Pointer(&now)), 0, 0, 0)
	}
	return c
}

// HasRoom reports whether conn, which is from Conn or is TLS over one, would take
// a SmallWrite just now without blocking. One goroutine at a time may ask.
func HasRoom(conn net.Conn) bool {
	if secure, ok := conn.(interface{ NetConn() net.Conn }); ok {
		conn = secure.NetConn()
	}
	c, ok := conn.(*rawConn)
	return ok && c.raw.Control(c.poll.attempt) == nil && c.poll.socket.happened == pollOut
}

// pollFD is the kernel's struct pollfd.
type pollFD struct {
	fd               int32
	events, happened int16
}

const pollOut = 4

type rawConn struct {
	net.Conn
	tcp     *net.TCPConn
	raw     syscall.RawConn
	in, out transfer
	poll    struct {
		attempt func(fd uintptr)
		socket  pollFD
	}
}

// transfer holds the arguments and results of attempt, which is made once: a
// closure for each call would be allocated.
type transfer struct {
	mu      sync.Mutex
	attempt func(fd uintptr) (finished bool)
	data    []byte
	done    int
	errno   syscall.Errno
}

func (c *rawConn) Read(data []byte) (int, error) {
	n, err := c.run("read", &c.in, syscall.RawConn.Read, data)
	if n == 0 && err == nil && len(data) > 0 {
		err = io.EOF
	}
	return n, err
}

func (c *rawConn) Write(data []byte) (int, error) {
	return c.run("write", &c.out, syscall.RawConn.Write, data)
}

func (c *rawConn) CloseWrite() error { return c.tcp.CloseWrite() }

func (c *rawConn) SyscallConn() (syscall.RawConn, error) { return c.raw, nil }

func (c *rawConn) run(op string, t *transfer, poll func(syscall.RawConn, func(uintptr) bool) error, data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data, t.done, t.errno = data, 0, 0
	err := poll(c.raw, t.attempt)
	t.data = nil
	if failed, ok := err.(*net.OpError); ok { //nolint:errorlint // RawConn returns it bare.
		failed.Op = op
	} else if err == nil && t.errno != 0 {
		err = &net.OpError{Op: op, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: os.NewSyscallError(op, t.errno)}
	}
	return t.done, err
}

// TryWrite writes what a socket takes at once, and returns how much that was.
func TryWrite(fd uintptr, data []byte) int {
	n, _ := call(syscall.SYS_WRITE, fd, data)
	return n
}

// KeepMonitorAwake makes ordinary system calls cheap for the rest of the process's
// life. It is for a server that must also write to files, which can block.
//
// The runtime's monitor sleeps only while every processor is idle. Otherwise it looks
// around each 10 ms, and no system call has to wake it. So this adds a processor, and
// keeps that one occupied with sleeping.
func KeepMonitorAwake() { keepMonitorAwake() }

var keepMonitorAwake = sync.OnceFunc(func() {
	runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 1)
	go func() {
		for {
			nap := syscall.NsecToTimespec(int64(10 * time.Millisecond))
			_, _, _ = syscall.RawSyscall(syscall.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&nap)), 0, 0)
			yield()
		}
	}()
})

// yield is a call of its own, because a goroutine heeds a request to stop only where a
// function begins, and Gosched alone forgets the request. The collector, which must stop
// each goroutine once, would then wait for seconds, and so would all that allocates.
//
//go:noinline
func yield() { runtime.Gosched() }
