package proctest

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/lockd/lockd/internal/testrig/testenv"
)

// Distance is for Options.Place. It puts every node this far from the others,
// each way, behind a relay that the node advertises as its address.
func Distance(t testing.TB, delay time.Duration) func(int, *Node) {
	return func(_ int, n *Node) {
		addr, stop, err := Relay(n.Cluster, delay)
		testenv.Check(t, err)
		t.Cleanup(stop)
		n.Advertise = addr
	}
}

// Relay passes TCP and UDP on to target until it is stopped, and returns its own
// address. Everything is late by delay in each direction.
func Relay(target string, delay time.Duration) (addr string, stop func(), err error) {
	to, err := net.ResolveUDPAddr("udp", target)
	if err != nil {
		return "", nil, err
	}
	addr = testenv.FreeAddr()
	tcp, err := net.Listen("tcp", addr)
	if err != nil {
		return "", nil, err
	}
	udp, err := net.ListenPacket("udp", addr)
	if err != nil {
		return "", nil, errors.Join(err, tcp.Close())
	}

	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	stop = func() {
		cancel()
		tcp.Close()
		udp.Close()
		running.Wait()
	}
	running.Go(func() { relayDatagrams(udp, to, delay) })
	running.Go(func() {
		for {
			near, err := tcp.Accept()
			if err != nil {
				return
			}
			running.Go(func() { relayConnection(ctx, near, target, delay) })
		}
	})
	return addr, stop, nil
}

// relayDatagrams needs no way back: gossip answers to the advertised address.
func relayDatagrams(conn net.PacketConn, to net.Addr, delay time.Duration) {
	buffer := make([]byte, 64<<10)
	for {
		n, _, err := conn.ReadFrom(buffer)
		if err != nil {
			return
		}
		datagram := slices.Clone(buffer[:n])
		time.AfterFunc(delay, func() { _, _ = conn.WriteTo(datagram, to) }) // datagrams may be lost
	}
}

func relayConnection(ctx context.Context, near net.Conn, target string, delay time.Duration) {
	defer near.Close()
	time.Sleep(2 * delay) // the round trip of TCP's own handshake
	far, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer context.AfterFunc(ctx, func() { near.Close(); far.Close() })()
	var directions sync.WaitGroup
	directions.Go(func() { copyLate(far, near, delay) })
	directions.Go(func() { copyLate(near, far, delay) })
	directions.Wait()
}

// copyLate copies until from ends, and then closes to.
func copyLate(to, from net.Conn, delay time.Duration) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	inFlight := make(chan chunk, 1024)
	go func() {
		defer close(inFlight)
		buffer := make([]byte, 32<<10)
		for {
			n, err := from.Read(buffer)
			inFlight <- chunk{slices.Clone(buffer[:n]), time.Now().Add(delay)}
			if err != nil {
				return
			}
		}
	}()
	for c := range inFlight {
		time.Sleep(time.Until(c.due))
		_, _ = to.Write(c.data) // the other direction sees the failure, and ends this one
	}
	to.Close()
}
