package peer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lockd/lockd/api/wire"
)

const (
	tick = 100 * time.Millisecond
	// Silence is counted in ticks that this process lived through, not in time,
	// so that its own pause is not blamed on the peer.
	silentTicks   = 6
	doubtfulTicks = 3

	// sendChunk is how much of a frame is copied at a time.
	sendChunk = 256 << 10
)

// Why links break, besides the network's own errors.
var (
	ErrClosed       = errors.New("the link was closed by this node")
	ErrSilent       = fmt.Errorf("nothing was heard for %v", silentTicks*tick)
	ErrBacklog      = errors.New("the peer is not reading what it is sent")
	errDeclaredDead = errors.New("the peer is silent, and gossip has declared it dead")
)

// Handler receives what happens on links. For one peer the calls never overlap,
// and come in order: LinkUp, any number of Frames, LinkDown, and only then the
// next link's LinkUp. A call may block, and may use any link.
type Handler interface {
	LinkUp(*Link)
	// Frames passes the complete frames of one read, which are valid only
	// during the call. It may return more work for the reading goroutine, which costs
	// less than waking another. If that work blocks, a new goroutine reads on.
	Frames(*Link, [][]byte) (work func())
	LinkDown(*Link, error)
}

// Link is a FIFO channel to another node. The peer receives a prefix of the
// frames that were sent, each once.
type Link struct {
	Peer wire.NodeID

	conn *peerConn
	out  *sendQueue

	sending sync.Mutex // keeps frames whole
	scratch []byte
	sent    bool // since the last tick

	// progress rises before and after each delivery. While it is even the
	// handler has the reading goroutine, and silence means nothing.
	progress atomic.Uint64
	working  atomic.Uint64 // the progress at which the reader took up work, or 0
	silence  atomic.Int32  // in ticks

	failed  atomic.Bool
	cause   error // set before broken is closed
	broken  chan struct{}
	onBreak func(*Link, error)
}

func newLink(s *peerConn, id wire.NodeID, onBreak func(*Link, error)) *Link {
	l := &Link{Peer: id, conn: s, broken: make(chan struct{}), onBreak: onBreak}
	l.out = newSendQueue(s.socket.Conn, l.broken, l.fail)
	s.socket.out = l.out
	return l
}

// Queue copies a frame onto the link, to be sent by the next Flush. It makes no system
// call, and does nothing once the link is broken.
func (l *Link) Queue(frame []byte) {
	l.sending.Lock()
	defer l.sending.Unlock()
	l.sent = true
	head := min(len(frame), sendChunk)
	l.scratch = append(binary.BigEndian.AppendUint64(l.scratch[:0], uint64(len(frame))), frame[:head]...)
	l.write(l.scratch)
	for rest := frame[head:]; len(rest) > 0; rest = rest[head:] {
		head = min(len(rest), sendChunk)
		l.write(rest[:head])
	}
}

// Flush sends what is queued. It never waits for the network.
func (l *Link) Flush() { l.out.flush() }

// Backlog returns how many bytes are queued that the network has not taken.
func (l *Link) Backlog() int { return int(l.out.backlog.Load()) }

func (l *Link) write(data []byte) {
	if l.failed.Load() {
		return
	}
	if _, err := l.conn.Write(data); err != nil {
		go l.fail(err) // closing a socket is a system call
	}
}

// Close breaks the link, and drops what has not been written yet. LinkDown
// follows on another goroutine, and then a new link.
func (l *Link) Close() { l.fail(ErrClosed) }

func (l *Link) fail(cause error) {
	already := l.failed.Swap(true)
	if already {
		return
	}
	l.cause = cause
	l.conn.Close()
	l.onBreak(l, cause)
	close(l.broken)
}

// deliver reads the link for its whole life.
func (l *Link) deliver(handler Handler) {
	if l.failed.Load() {
		return // while it waited for its turn, and a newer one may have had its own
	}
	handler.LinkUp(l)
	in, done := new(frameReader), make(chan struct{})
	go l.read(in, handler, done)
	ticker := time.NewTicker(tick / 2)
	defer ticker.Stop()
	for last := uint64(0); done != nil; {
		select {
		case <-done:
			done = nil
		case <-ticker.C:
			blocked := last != 0 && l.working.CompareAndSwap(last, 0)
			if blocked {
				go l.read(in, handler, done)
			}
			last = l.working.Load()
		}
	}
	<-l.broken
	handler.LinkDown(l, l.cause)
}

// read hands on frames until the link fails, or until it is replaced for blocking.
func (l *Link) read(in *frameReader, handler Handler, done chan<- struct{}) {
	for !l.failed.Load() {
		l.progress.Add(1)
		frames, err := in.next(l.conn)
		turn := l.progress.Add(1)
		var work func()
		if len(frames) > 0 {
			work = handler.Frames(l, frames)
		}
		if err != nil {
			l.fail(err)
		}
		if work != nil {
			l.working.Store(turn)
			work()
			replaced := !l.working.CompareAndSwap(turn, 0)
			if replaced {
				return
			}
		}
	}
	close(done)
}

// allowedSilence is longer during the first read, since a distant peer's first
// bytes arrive a round trip after the dialler's end of the link is up.
func allowedSilence(progress uint64) int32 {
	if progress == 1 {
		return 2 * silentTicks
	}
	return silentTicks
}

// pulse sends heartbeats while the node is alive, and listens for silence.
func (l *Link) pulse(alive func() bool) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	var last uint64
	for {
		select {
		case <-l.broken:
			return
		case <-ticker.C:
		}
		if alive() && l.sending.TryLock() {
			if !l.sent {
				l.write(heartbeatFrame)
			}
			l.sent = false
			l.sending.Unlock()
			l.Flush()
		}
		// Unread bytes mean that it is our reader that lacks the CPU.
		now := l.progress.Load()
		if now != last || now%2 == 0 || l.silence.Load() > 0 && l.out.direct.hasUnread() {
			l.silence.Store(0)
		} else if l.silence.Add(1) >= allowedSilence(now) {
			l.fail(ErrSilent)
		}
		last = now
	}
}
