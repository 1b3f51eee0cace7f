//go:build unix

package peer

import (
	"errors"
	"net"
	"syscall"

	"github.com/lockd/lockd/internal/lib/rawio"
)

// direct makes system calls on a socket without waiting for it to be ready.
type direct struct {
	raw syscall.RawConn

	// attempt is made once, with data and written as its argument and result:
	// a closure for each write would be allocated.
	attempt func(fd uintptr) bool
	data    []byte
	written int
}

func newDirect(conn net.Conn) *direct {
	d := &direct{}
	d.raw, _ = conn.(syscall.Conn).SyscallConn() // fails only for a nil connection
	d.attempt = func(fd uintptr) bool {
		d.written = rawio.TryWrite(fd, d.data)
		return true
	}
	return d
}

// write returns how much of data the kernel took: nothing, after an error.
func (d *direct) write(data []byte) int {
	d.data, d.written = data, 0
	_ = d.raw.Write(d.attempt)
	d.data = nil
	return d.written
}

// hasUnread reports whether the kernel holds bytes for us.
func (d *direct) hasUnread() bool {
	n := 0
	_ = d.raw.Control(func(fd uintptr) {
		n, _, _ = syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK)
	})
	return n > 0
}

func isRefused(err error) bool { return errors.Is(err, syscall.ECONNREFUSED) }
