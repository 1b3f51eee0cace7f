package server

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core"
	"github.com/lockd/lockd/internal/core/journal"
	"github.com/lockd/lockd/internal/core/protocol"
	"github.com/lockd/lockd/internal/lib/printable"
	"github.com/lockd/lockd/internal/platform/journalfile"
	"github.com/lockd/lockd/internal/platform/peer"
)

// world is the core.World of a real node. The driver's lock guards it, so it only
// queues: bytes for links, clients and the file, lines for the log, and tasks.
type world struct {
	*tasks
	file    *journalfile.File
	links   map[wire.NodeID]*peer.Link
	clients clients
	lines   chan logLine
	inboxes []*protocol.Inbox // received since the last flush
	out     *outgoing
}

// outgoing is who has had something queued by one flush.
type outgoing struct {
	links   []*peer.Link
	file    *journalfile.File
	clients []Client
}

var outgoings = sync.Pool{New: func() any { return new(outgoing) }}

// send does the system calls of a flush. None of them blocks.
func (o *outgoing) send() {
	if o == nil {
		return
	}
	for _, link := range o.links {
		link.Flush()
	}
	for _, client := range o.clients {
		client.Send()
	}
	if o.file != nil {
		o.file.Flush()
	}
	*o = outgoing{links: slices.Delete(o.links, 0, len(o.links)), clients: slices.Delete(o.clients, 0, len(o.clients))}
	outgoings.Put(o)
}

func (w *world) Send(to wire.NodeID, frame []byte) {
	w.links[to].Queue(frame)
	w.out.links = append(w.out.links, w.links[to])
}

func (w *world) Backlog(to wire.NodeID) int { return w.links[to].Backlog() }

func (w *world) Write(job journal.Job) {
	w.file.Queue(&job)
	if !job.CanWait {
		w.out.file = w.file
	}
}

func (w *world) Answer(answers []core.Answer) { w.clients.distribute(answers) }

// flushed ends a flush, and returns what is to be sent.
func (w *world) flushed(state State) *outgoing {
	for _, inbox := range w.inboxes {
		inbox.Reset()
		inboxes.Put(inbox)
	}
	out := w.out
	out.clients = w.clients.deliver(state, out.clients)
	w.inboxes, w.out = slices.Delete(w.inboxes, 0, len(w.inboxes)), outgoings.Get().(*outgoing)
	return out
}

type logLine struct {
	level slog.Level
	text  string
}

// maxQueuedLines is how far the log may fall behind before lines are dropped.
const maxQueuedLines = 1024

func (w *world) Log(level slog.Level, text string) {
	select {
	case w.lines <- logLine{level, text}:
	default:
	}
}

// writeLog writes the queued lines, until the queue is closed.
func (w *world) writeLog(log *slog.Logger) {
	for line := range w.lines {
		log.Log(context.Background(), line.level, printable.Text(line.text))
	}
}
