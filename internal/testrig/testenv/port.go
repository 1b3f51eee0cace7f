package testenv

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
)

// Ports come from below the range that the system hands out, or an outgoing
// connection could take the port of a server while it is down.
const firstPort, ports = 10_000, 22_000

var (
	portOffset = rand.Uint32N(ports)
	portsTried atomic.Uint32
)

// FreeAddr returns a loopback address that a server can keep across restarts.
func FreeAddr() (addr string) {
	for range ports {
		addr = fmt.Sprint("127.0.0.1:", firstPort+(portOffset+portsTried.Add(1))%ports)
		if listener, err := net.Listen("tcp", addr); err == nil && listener.Close() == nil {
			break
		}
	}
	return addr // if none is free, the server will say why
}
