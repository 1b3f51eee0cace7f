package testenv

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"syscall"
)

// Ports come from below the range that the system hands out, or an outgoing
// connection could take the port of a server while it is down.
const firstPort, ports = 10_000, 22_000

// claims keeps a listener on the port after each that was handed out, until this
// process ends. So no process hands that one out again.
var claims sync.Map

// FreeAddr returns a loopback address that a server can keep across restarts.
func FreeAddr() (addr string) {
	for range ports {
		port := firstPort + 2*rand.IntN(ports/2)
		addr = fmt.Sprint("127.0.0.1:", port)
		claim, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port+1))
		if err != nil {
			continue
		}
		claims.Store(port, claim)
		if isFree(addr) {
			break
		}
	}
	return addr // if none is free, the server will say why
}

func isFree(addr string) bool {
	probe, err := net.Listen("tcp", addr)
	free := err == nil && probe.Close() == nil
	// A child that was forked meanwhile has the probe open until its exec.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return free
}
