package lockorder

import (
	"math"
	"math/bits"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/lockd/lockd/api/wire"
)

// Limits of a Notebook, and of the Book.
const (
	maxNotes     = 16_384
	maxNoteBytes = 12 << 20
	// maxVariants is how many notes there can be on one order, from different sites.
	maxVariants = 32
	// maxPairs is how many pairs are noted at once for two sites. A pair is a note that goes
	// by its very keys, because they are of one kind or one is bare.
	// Only the first countedPairs of them go on being counted.
	maxPairs     = 4096
	countedPairs = 64
	maxBatch     = 256
)

// Paces. Past a limit above, new notes are a sample.
const (
	perNote    = wire.Duration(5 * time.Millisecond)   // of all
	perVariant = wire.Duration(100 * time.Millisecond) // of one order, or pairs of two sites
	// News is sent at once. Counts follow it after a pause, which doubles each time.
	minPause    = wire.Duration(100 * time.Millisecond)
	maxPause    = wire.Duration(time.Minute)
	samplePause = wire.Duration(time.Second)

	never = wire.Instant(math.MaxInt64)
)

// Notebook is one node's memory of the orders that its sessions take, which spares the
// Book all that it knows already.
type Notebook struct {
	kinds   Kinds
	known   map[uint64]*knownNote
	pairs   map[uint64]bool       // that go by their very keys, in the order noted
	quotas  map[uint64]*allowance // by order, or for pairs by their sites
	overall allowance
	bytes   int

	outbox outbox

	// Memory for the next call.
	ends  []end
	gates []Gate
}

type knownNote struct {
	Note      // whose Count is what has not been sent
	uncounted bool
	queued    bool
}

// Asker tells who asks. It is consulted only for a new note.
type Asker interface {
	Identify() (name, program string)
}

// NewNotebook returns an empty Notebook. No other may have its id.
func NewNotebook(id uint64) *Notebook {
	n := &Notebook{kinds: Kinds{strict: true}, outbox: outbox{mark: Mark{Notebook: id}, due: never, pause: minPause}}
	n.forget()
	return n
}

func (n *Notebook) forget() {
	n.known, n.pairs, n.quotas, n.bytes = map[uint64]*knownNote{}, map[uint64]bool{}, map[uint64]*allowance{}, 0
}

func (n *Notebook) isFull() bool { return len(n.known) >= maxNotes || n.bytes >= maxNoteBytes }

// end is one of the two locks of a note, with hashes of its kind, and of its site and mode.
type end struct {
	*Lock
	kind, code uint64
}

func (n *Notebook) endOf(l *Lock) end {
	return end{l, xxhash.Sum64(n.kinds.of(l.Site, l.Key)), xxhash.Sum64String(l.Site) + uint64(l.Mode)}
}

// mix joins two hashes, in order.
func mix(a, b uint64) uint64 {
	high, low := bits.Mul64(a^0x9e3779b97f4a7c15, b^0xc2b2ae3d27d4eb4f)
	return high ^ low
}

var bareHash = xxhash.Sum64String(bare)

// byKey reports whether an end of a note stands for its very key, and not for its kind.
func (e end) byKey(other end) bool { return e.kind == other.kind || e.kind == bareHash }

func (e end) vertex(other end) uint64 {
	if e.byKey(other) {
		return xxhash.Sum64String(e.Key)
	}
	return e.kind
}

func isPair(held, asked end) bool   { return held.byKey(asked) || asked.byKey(held) }
func pairID(held, asked end) uint64 { return mix(held.vertex(asked), asked.vertex(held)) }

// identify returns the id of a note, and of the quota that a new one would use.
func identify(held, asked end) (id, quota uint64) {
	order, code := mix(held.kind, asked.kind), mix(held.code, asked.code)
	if !isPair(held, asked) {
		return mix(order, code), order
	}
	return mix(pairID(held, asked), code), mix(order, code)
}

// Note takes a request that is willing to wait, from a session that has holds, oldest
// first. It keeps neither slice.
func (n *Notebook) Note(holds, asked []Lock, asker Asker, now wire.Instant) {
	n.ends = n.ends[:0]
	for i := range holds {
		n.ends = append(n.ends, n.endOf(&holds[i]))
	}
	for i := range asked {
		to := n.endOf(&asked[i])
		var before uint64
		for _, from := range n.ends {
			id, quota := identify(from, to)
			if id == before || from.Key == to.Key {
				continue
			}
			before = id
			if known := n.known[id]; known != nil {
				n.repeat(known, holds, from.Key, to.Key, now)
			} else if n.admit(from, to, quota, now) {
				n.add(holds, from.Lock, to.Lock, n.quotas[quota].used, asker, now)
			}
		}
	}
}

func (n *Notebook) repeat(known *knownNote, holds []Lock, held, asked string, now wire.Instant) {
	n.gates = n.gates[:0]
	if len(known.Gates) > 0 {
		n.gates = appendGates(n.gates, holds, held, asked)
	}
	if known.narrow(n.gates, sortingOf(held, asked)) {
		n.outbox.news()
	} else if known.uncounted {
		return
	}
	known.Count++
	known.Last = now
	n.outbox.add(known)
}

// admit reports whether there is room for a new note. A pair of keys that was seen the
// other way round is worth more than others, and needs no quota.
func (n *Notebook) admit(held, asked end, quota uint64, now wire.Instant) bool {
	if n.isFull() || !n.overall.has(maxNotes, perNote, now) {
		return false
	}
	if n.quotas[quota] == nil {
		n.quotas[quota] = new(allowance)
	}
	own, burst, reversed := n.quotas[quota], maxVariants, false
	if isPair(held, asked) {
		burst, reversed = maxPairs, n.pairs[pairID(asked, held)]
	}
	if own.has(burst, perVariant, now) {
		own.use(perVariant, now)
	} else if !reversed {
		return false
	}
	n.overall.use(perNote, now)
	return true
}

// add makes a note, which is the nth of its quota.
func (n *Notebook) add(holds []Lock, held, asked *Lock, nth int, asker Asker, now wire.Instant) {
	if nth <= countedPairs { // later ones have the kinds of those before
		n.kinds.Learn(*held, *asked)
	}
	from, to := n.endOf(held), n.endOf(asked)
	id, _ := identify(from, to)
	known := &knownNote{Note: Note{
		Held: *held, Asked: *asked, Gates: appendGates(nil, holds, held.Key, asked.Key), Sorted: sortingOf(held.Key, asked.Key),
		Count: 1, First: now, Last: now,
	}}
	known.Name, known.Program = asker.Identify()
	if isPair(from, to) {
		n.pairs[pairID(from, to)], known.uncounted = true, nth > countedPairs
	}
	n.known[id] = known
	n.bytes += known.Msgsize()
	n.outbox.add(known)
	if nth <= countedPairs {
		n.outbox.news()
	} else {
		n.outbox.due = min(n.outbox.due, now.Add(samplePause))
	}
}

// allowance lets things happen in a burst, and then at a steady pace.
type allowance struct {
	paidUntil wire.Instant
	used      int
}

func (a *allowance) has(burst int, each wire.Duration, now wire.Instant) bool {
	return a.paidUntil < now.Add(wire.Duration(burst)*each)
}

func (a *allowance) use(each wire.Duration, now wire.Instant) {
	a.paidUntil = max(a.paidUntil, now).Add(each)
	a.used++
}

// outbox is what the Book has yet to hear of.
type outbox struct {
	queue   []*knownNote
	dismiss []uint64
	sending *Batch
	mark    Mark   // of the latest batch
	until   uint64 // the last batch of the round that is being sent

	due      wire.Instant // the next round
	lastSent wire.Instant
	pause    wire.Duration
}

func (o *outbox) news() { o.due, o.pause = 0, minPause }

func (o *outbox) add(known *knownNote) {
	if !known.queued {
		known.queued = true
		o.queue = append(o.queue, known)
		o.due = min(o.due, o.lastSent.Add(o.pause))
	}
}

// batches returns how many batches it takes to empty the outbox.
func (o *outbox) batches() int {
	return max((len(o.queue)+maxBatch-1)/maxBatch, min(len(o.dismiss), 1))
}

// Next returns the batch that is due, or nil. It returns the same one until it is Sent.
func (n *Notebook) Next(now wire.Instant) *Batch {
	o := &n.outbox
	if now >= o.due {
		n.Flush()
		o.pause = min(2*o.pause, maxPause)
	}
	if o.sending != nil || o.mark.Batch == o.until {
		return o.sending
	}
	o.mark.Batch++
	o.sending = &Batch{Mark: o.mark, Time: now, Dismiss: o.dismiss}
	taken := min(len(o.queue), maxBatch)
	for _, known := range o.queue[:taken] {
		o.sending.Notes = append(o.sending.Notes, known.Note)
		known.Count, known.queued = 0, false
	}
	o.queue, o.dismiss, o.lastSent = slices.Delete(o.queue, 0, taken), nil, now
	if n.isFull() && len(o.queue) < maxNotes/2 {
		n.forget()
	}
	return o.sending
}

// Sent tells that the Book has the batch that Next returned.
func (n *Notebook) Sent() { n.outbox.sending = nil }

// Flush begins a round that sends everything. It returns the mark at which the Book will have it all.
func (n *Notebook) Flush() Mark {
	o := &n.outbox
	o.until, o.due = o.mark.Batch+uint64(o.batches()), never
	return Mark{o.mark.Notebook, o.until}
}

// Dismiss has the next batch dismiss an inversion.
func (n *Notebook) Dismiss(id uint64) {
	if o := &n.outbox; !slices.Contains(o.dismiss, id) {
		o.dismiss, o.due = append(o.dismiss, id), 0
	}
}
