package peer

import (
	"errors"
	"net"

	"golang.org/x/sys/windows"
)

// direct does nothing on Windows, whose sockets have no write that gives up at
// once. All writing is left to the sendQueue's goroutine.
type direct struct{}

func newDirect(net.Conn) *direct { return &direct{} }

func (*direct) write([]byte) int { return 0 }

func (*direct) hasUnread() bool { return false }

func isRefused(err error) bool { return errors.Is(err, windows.WSAECONNREFUSED) }
