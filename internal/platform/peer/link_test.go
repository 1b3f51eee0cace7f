package peer

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/lockd/lockd/internal/testrig/testenv"
)

var modes = map[string][]string{"plain": nil, "tls": {oldSecret}}

// numbered returns frame i of a series whose sizes straddle every buffer's.
func numbered(i int) []byte {
	sizes := []int{0, 1, 100, readSize - headerSize, 7, readSize, sendChunk + 1, 3, 3 * keptBuffer}
	return bytes.Repeat([]byte{byte(i)}, sizes[i%len(sizes)])
}

func TestFramesArriveInOrderPastABlockedHandler(t *testing.T) {
	for mode, secrets := range modes {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			const frames = 90
			a, b := newNode(t, secrets...), newNode(t, secrets...)
			var got atomic.Int64
			blocked := make(chan struct{})
			b.onFrame = func(_ *Link, frame []byte) {
				<-blocked
				if i := int(got.Add(1) - 1); !bytes.Equal(frame, numbered(i)) {
					t.Errorf("frame %d is wrong", i)
				}
			}
			b.link(a)
			l := a.link(b)
			for i := range frames / 2 {
				l.Send(numbered(i))
			}
			time.Sleep(2 * silentTicks * tick) // which neither end may take for silence
			close(blocked)
			for i := frames / 2; i < frames; i++ {
				l.Send(numbered(i))
			}
			testenv.Eventually(t, "all frames are in", func() bool { return got.Load() == frames || a.breaks() != nil })
			if breaks := slices.Concat(a.breaks(), b.breaks()); breaks != nil {
				t.Errorf("the link broke: %v", breaks)
			}
		})
	}
}

func TestClosedLinksAreReplacedOneAtATime(t *testing.T) {
	a, b := newNode(t), newNode(t)
	var closers sync.WaitGroup
	for _, pair := range [][2]*node{{a, b}, {b, a}} {
		closers.Go(func() {
			for range 30 {
				l := pair[0].link(pair[1])
				l.Send([]byte("last words"))
				l.Close()
			}
		})
	}
	closers.Wait()
	a.link(b)
	if len(a.breaks()) < 30 || len(a.exits) > 0 {
		t.Errorf("%d links went down and %d exits were seen", len(a.breaks()), len(a.exits))
	}
}

func TestSilentPeerLosesItsLink(t *testing.T) {
	t.Parallel()
	a, b := newNode(t), newNode(t)
	a.link(b)
	a.Doubt(b.self.ID) // gossip alone breaks nothing
	frozen := b.link(a)
	frozen.sending.Lock()
	defer frozen.sending.Unlock()
	testenv.Eventually(t, "the link breaks", func() bool { return a.breaks() != nil })
	if cause := a.breaks()[0]; !errors.Is(cause, ErrSilent) {
		t.Errorf("it broke with %v", cause)
	}
}

func TestBacklogIsBounded(t *testing.T) {
	a, b := newNode(t), newNode(t)
	blocked := make(chan struct{})
	defer close(blocked)
	b.onFrame = func(*Link, []byte) { <-blocked }
	b.Learn(a.Self())
	l := a.link(b)
	l.out.mu.Lock()
	l.out.limit = 1 << 20
	l.out.mu.Unlock()
	for range 1000 {
		l.Send(make([]byte, 64<<10))
	}
	testenv.Eventually(t, "the link breaks", func() bool { return a.breaks() != nil })
	if cause := a.breaks()[0]; !errors.Is(cause, ErrBacklog) {
		t.Errorf("it broke with %v", cause)
	}
}

func TestALinkIsReadOnWhileItsReadersWorkBlocks(t *testing.T) {
	a, b := newNode(t), newNode(t)
	var frames, works atomic.Int64
	blocked := make(chan struct{})
	defer close(blocked)
	b.onFrame = func(*Link, []byte) { frames.Add(1) }
	b.work = func() {
		if works.Add(1) == 1 {
			<-blocked
		}
	}
	b.Learn(a.Self())
	l := a.link(b)
	for sent := range int64(3) {
		l.Send([]byte("next"))
		testenv.Eventually(t, "the frame is in", func() bool { return frames.Load() == sent+1 })
	}
	l.Close()
	testenv.Eventually(t, "the far end sees the link go down", func() bool { return b.breaks() != nil })
}

func TestBothEndsSeeAnExit(t *testing.T) {
	nodes := []*node{newNode(t), newNode(t), newNode(t)}
	slices.SortFunc(nodes, func(a, b *node) int { return int(int64(a.self.ID) - int64(b.self.ID)) })
	dialler, leaver, knocker := nodes[0], nodes[1], nodes[2]
	dialler.link(leaver)
	knocker.link(leaver)
	leaver.Close()
	testenv.Eventually(t, "both see the exit", func() bool { return len(dialler.exits) == 1 && len(knocker.exits) == 1 })
}

func TestSendDoesNotAllocate(t *testing.T) {
	a, b := newNode(t), newNode(t)
	done := make(chan struct{})
	a.onFrame, b.onFrame = func(*Link, []byte) { done <- struct{}{} }, (*Link).Send
	b.link(a)
	l, frame := a.link(b), make([]byte, 100)
	if allocations := testing.AllocsPerRun(500, func() { l.Send(frame); <-done }); allocations > 0 && runtime.GOOS != "windows" {
		t.Errorf("a round trip allocates %v times", allocations)
	}
}

// FuzzFrameReader checks that the frames do not depend on how reads cut the
// stream, and that a header alone claims no memory.
func FuzzFrameReader(f *testing.F) {
	header := func(size uint64) []byte { return binary.BigEndian.AppendUint64(nil, size) }
	f.Add(slices.Concat(header(2), []byte("hi"), heartbeatFrame, header(0), header(9), []byte("cut")))
	f.Add(header(1 << 40))
	f.Add(append(header(heartbeat-1), make([]byte, readSize)...))
	f.Fuzz(func(t *testing.T, data []byte) {
		read := func(r io.Reader) (all []string) {
			var in frameReader
			for {
				frames, err := in.next(r)
				for _, frame := range frames {
					all = append(all, string(frame))
				}
				if len(in.buffer) > max(readSize, 4*len(data)) {
					t.Fatalf("%d bytes took a buffer of %d", len(data), len(in.buffer))
				}
				if err != nil {
					return all
				}
			}
		}
		if whole, bits := read(bytes.NewReader(data)), read(iotest.OneByteReader(bytes.NewReader(data))); !slices.Equal(whole, bits) {
			t.Errorf("got %q at once and %q byte by byte", whole, bits)
		}
	})
}

func BenchmarkRoundTrip(b *testing.B) {
	for mode, secrets := range modes {
		b.Run(mode, func(b *testing.B) {
			near, far := newNode(b, secrets...), newNode(b, secrets...)
			done := make(chan struct{})
			near.onFrame, far.onFrame = func(*Link, []byte) { done <- struct{}{} }, (*Link).Send
			far.link(near)
			l, frame := near.link(far), make([]byte, 100)
			b.ReportAllocs()
			for b.Loop() {
				l.Send(frame)
				<-done
			}
		})
	}
}

func (l *Link) Send(frame []byte) {
	l.Queue(frame)
	l.Flush()
}
