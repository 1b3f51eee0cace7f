package client

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lockd/lockd/api/wire"
)

// call is one operation on a session, sent as often as it takes to get an
// answer. Until it is retired it is in exactly one place: the queue or the pending
// calls of its session's conn, the client's queue or delayed calls, or its session's
// deferred acquire.
type call struct {
	session  *Session
	op       wire.Op
	claims   []wire.Claim
	one      [1]wire.Claim // backs claims in the usual case
	declared *wire.Await   // of an await
	site     string        // of an acquire or an await
	wait     time.Duration // how much longer an acquire or an await may wait, or Forever
	watched  bool          // its session's watch cancels it
	optional bool          // its session goes on if it finds no node

	// Of the last sending.
	id     uint64
	sentAs wire.SessionID
	sentAt instant
	// uncertain means that some sending's outcome will never be known.
	uncertain bool

	// resolved means that the caller has its result. A release or a close goes
	// on after that; any other call is not sent again.
	resolved bool
	// reusable means that the client has no reference left.
	reusable bool
	awaited  atomic.Bool // its caller has begun to wait for it
	// counted means that the client's gathering waits for its caller to run.
	counted bool
	done    chan struct{}
	fence   wire.Fence
	err     error
}

var callPool = sync.Pool{New: func() any { return &call{done: make(chan struct{}, 1)} }}

func (s *Session) newCall(op wire.Op) *call {
	k := callPool.Get().(*call)
	k.session, k.op = s, op
	return k
}

// resolve gives the caller its result, unless it has one. The caller may reuse
// a reusable call at once, so nothing touches it afterwards.
func (k *call) resolve(err error) {
	if !k.resolved {
		k.resolved, k.err = true, err
		c := k.session.client
		k.counted = k.awaited.Load()
		if k.counted {
			c.gather.woken()
		}
		if cn := c.delivering; cn != nil {
			cn.answered = append(cn.answered, k.done)
		} else {
			k.done <- struct{}{}
		}
	}
}

// wanted reports whether the call should still be sent.
func (k *call) wanted() bool {
	if k.op == wire.OpRelease || k.op == wire.OpClose {
		return true
	}
	return !k.resolved && k.session.err == nil
}

// await returns the call's result, or gives up on it when ctx ends.
func (k *call) await(ctx context.Context) (wire.Fence, error) {
	k.awaited.Store(true)
	c := k.session.client
	if k.watched || ctx.Done() == nil {
		<-k.done
	} else {
		select {
		case <-k.done:
		case <-ctx.Done():
			c.mu.Lock()
			k.cancel(ctx.Err())
			c.mu.Unlock()
			<-k.done
		}
	}
	if k.counted && c.gather.resumed() {
		c.mu.Lock()
		c.conns.wakeWriters()
		c.mu.Unlock()
	}
	fence, err := k.fence, k.err
	if k.reusable {
		*k = call{done: k.done}
		callPool.Put(k)
	}
	return fence, err
}

func (k *call) cancel(err error) {
	if outage := k.session.client.outage; outage != nil {
		err = fmt.Errorf("%w: %w", err, outage)
	}
	if k.session.acquiring == k {
		k.session.abandonAcquire(err)
	} else {
		k.resolve(err)
	}
}

// send queues a call for the writer.
func (c *Client) send(k *call) {
	if c.closed && c.life.Err() != nil {
		k.retire(ErrClosed)
		return
	}
	cn := c.conns.of(k)
	if cn == nil {
		c.queue = append(c.queue, k)
		wake(c.work)
		return
	}
	cn.queue = append(cn.queue, k)
	if !c.gather.holdsBack(len(cn.queue)) {
		wake(cn.work)
	}
}

// takeBatch moves as many calls as fit in one message from the queue to batch.
func (cn *conn) takeBatch(batch []wire.Call) []wire.Call {
	c := cn.client
	now, room, taken := c.clock.now(), wire.MaxFrameBytes-frameOverhead, 0
	for _, k := range cn.queue {
		if k.wanted() {
			size := k.size()
			if len(batch) == wire.MaxFrameCalls || size > room {
				wake(cn.work)
				break
			}
			room -= size
			c.lastID++
			cn.pending[c.lastID] = k
			batch = append(batch, k.sending(c.lastID, cn.origin, now))
		}
		taken++
	}
	cn.queue = slices.Delete(cn.queue, 0, taken)
	return batch
}

// Upper bounds on the encoded size of a message's parts, beyond their text.
const (
	frameOverhead = 16
	callOverhead  = 128
	claimOverhead = 16
)

func (k *call) size() int {
	size := callOverhead + len(k.site)
	for i := range k.claims {
		size += claimOverhead + len(k.claims[i].Key)
	}
	if k.declared != nil {
		size += k.declared.Msgsize()
	}
	if !k.session.opened {
		size += k.session.spec.Msgsize() + len(thisProcess())
	}
	return size
}

// sending returns the call as it goes on the wire this time. A call that is
// repeated gets a new id and a new sequence number each time.
func (k *call) sending(id uint64, origin wire.Origin, now instant) wire.Call {
	s := k.session
	out := wire.Call{ID: id, Op: k.op, Locks: k.claims, Await: k.declared, Flags: wire.Brief, Site: k.site}
	switch {
	case !s.opened && (k.op == wire.OpOpen || k.op == wire.OpAcquire):
		if s.id.Origin == 0 {
			s.family.drawID(origin, rand.Uint64())
		}
		out.Open, out.Process = &s.spec, thisProcess()
	case k.op == wire.OpOpen:
		out.Op = wire.OpRenew
	case k.op == wire.OpAwait:
		out.Wait = wire.Duration(k.wait)
	case k.op == wire.OpClose && s.managed:
		out.Flags |= wire.Early
	}
	if k.op == wire.OpAcquire {
		if k.id != 0 && k.wait != Forever {
			k.wait = max(0, k.wait-(now-k.sentAt))
		}
		out.Wait = min(wire.Duration(k.wait), wire.DefaultWait)
	}
	if k.op == wire.OpAcquire || k.op == wire.OpRelease {
		s.seq++
		out.Seq = s.seq
	}
	out.Session = s.id
	k.id, k.sentAs, k.sentAt = id, s.id, now
	return out
}

// passOn sends what a conn that has ended left unanswered or unsent, in its order.
func (cn *conn) passOn() {
	left := slices.SortedFunc(maps.Values(cn.pending), func(a, b *call) int { return cmp.Compare(a.id, b.id) })
	for _, k := range left {
		k.uncertain = true
	}
	left, cn.pending, cn.queue = append(left, cn.queue...), nil, nil
	for _, k := range left {
		if k.wanted() {
			cn.client.send(k)
		}
	}
}

// giveUp fails the calls that no lease bounds. There is no conn.
func (c *Client) giveUp(err error) {
	waiting := append(c.queue, c.delayed...)
	c.queue, c.delayed = nil, nil
	for _, k := range waiting {
		if s := k.session; s.err == nil && s.deadline != 0 {
			c.queue = append(c.queue, k)
		} else {
			if !k.optional {
				s.end(err)
			}
			k.retire(err)
		}
	}
}
