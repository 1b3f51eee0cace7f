package rawio

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"testing"
	"time"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func pair(t *testing.T) (near, far net.Conn) {
	l := Listener(must(net.Listen("tcp", "127.0.0.1:0"))(t))
	defer l.Close()
	near = Conn(must(net.Dial("tcp", l.Addr().String()))(t))
	far = must(l.Accept())(t)
	t.Cleanup(func() { near.Close(); far.Close() })
	return near, far
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestAWriteLargerThanTheSocketsBuffersArrivesWholeAndThenEOF(t *testing.T) {
	near, far := pair(t)
	sent := noise(16 << 20)
	go func() {
		if n, err := near.Write(sent); n != len(sent) || err != nil {
			t.Errorf("wrote %d: %v", n, err)
		}
		near.Close()
	}()
	if !bytes.Equal(must(io.ReadAll(far))(t), sent) {
		t.Fatal("what arrived differs")
	}
}

func TestErrorsAreThoseOfAnOrdinaryConnection(t *testing.T) {
	near, far := pair(t)
	_ = near.SetReadDeadline(time.Now())
	_, err := near.Read(make([]byte, 1))
	var failed *net.OpError
	if !errors.As(err, &failed) || failed.Op != "read" || !failed.Timeout() || !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("past the deadline: %v", err)
	}
	far.Close()
	for err = nil; err == nil; {
		_, err = near.Write([]byte("x"))
	}
	if !errors.As(err, &failed) || failed.Op != "write" {
		t.Errorf("to a closed peer: %v", err)
	}
	if _, err := far.Read(make([]byte, 1)); !errors.Is(err, net.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
}

func TestASmallWriteNeverBlocksOnASocketThatHasRoom(t *testing.T) {
	near, _ := pair(t) // whose other end reads nothing
	_ = near.SetWriteDeadline(time.Now().Add(10 * time.Second))
	for data := noise(SmallWrite); HasRoom(near); {
		must(near.Write(data))(t)
	}
}
