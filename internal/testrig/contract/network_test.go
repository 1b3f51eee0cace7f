//go:build unix

package contract

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/lockd/lockd/internal/testrig/testenv"
)

// nowhere is a target that cannot be dialled, so whoever reaches for it is hung up on.
const nowhere = ""

// network lies between one client and the nodes.
type network struct {
	mu       sync.Mutex
	wires    []*connection
	isolated bool // new connections are silent too
}

type connection struct {
	target                   string
	near, far                net.Conn
	losesCalls, losesAnswers atomic.Bool
}

// reach returns an address that leads to target, until the test ends.
func (n *network) reach(t *testing.T, target string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Check(t, err)
	t.Cleanup(func() {
		listener.Close()
		n.cut()
	})
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			n.connect(near, target)
		}
	}()
	return listener.Addr().String()
}

func (n *network) connect(near net.Conn, target string) {
	far, err := net.Dial("tcp", target)
	if err != nil {
		near.Close()
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	c := &connection{target: target, near: near, far: far}
	c.losesCalls.Store(n.isolated)
	c.losesAnswers.Store(n.isolated)
	n.wires = append(n.wires, c)
	go relay(far, near, &c.losesCalls)
	go relay(near, far, &c.losesAnswers)
}

// relay copies until from ends. A direction that loses its bytes also loses its end.
func relay(to, from net.Conn, loses *atomic.Bool) {
	buffer := make([]byte, 16<<10)
	for {
		n, err := from.Read(buffer)
		if !loses.Load() {
			_, _ = to.Write(buffer[:n]) // the other direction sees the failure
		}
		if err != nil && !loses.Load() {
			to.Close()
		}
		if err != nil {
			return
		}
	}
}

// lose makes the connections that there are lose their answers, and perhaps their calls.
func (n *network) lose(calls bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, c := range n.wires {
		c.losesCalls.Store(calls)
		c.losesAnswers.Store(true)
	}
}

// silence makes the connections that there are to one node lose everything.
func (n *network) silence(target string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, c := range n.wires {
		if c.target == target {
			c.losesCalls.Store(true)
			c.losesAnswers.Store(true)
		}
	}
}

func (n *network) isolate(isolated bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.isolated = isolated
}

// cut breaks the connections that there are.
func (n *network) cut() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, c := range n.wires {
		c.near.Close()
		c.far.Close()
	}
	n.wires = nil
}
