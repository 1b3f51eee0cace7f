package client

import (
	"context"
	"slices"
	"time"

	"github.com/lockd/lockd/api/wire"
)

const (
	// lookGap is the least time between two searches for the preferred node.
	lookGap = 500 * time.Millisecond
	// A node that is in no view is left once another has been in one for asideLimit.
	asideLimit = 4 * tick
)

// conns are a client's connections, at most one to each address. The client's lock
// guards them.
//
// A client begins with one. One node is preferred: it grants a key with the fewest trips,
// and rivals meet there. So once a Do finds no conn to that node, the client connects to
// the others too. That is only for speed: any conn can carry any call.
type conns struct {
	all    []*conn // oldest first
	missed bool    // some Do has found no conn to the preferred node
	lookAt instant
	look   chan struct{} // has the other addresses dialled
}

// of returns the conn that is to carry k, or nil if there is none. A session keeps to
// one for as long as it lasts, so that its calls arrive in order.
func (cs *conns) of(k *call) *conn {
	s := k.session
	if s.conn == nil || s.conn.ended {
		s.conn = cs.choose(k)
	}
	return s.conn
}

// choose returns a sound conn to the session's home, or for a new Do to the preferred
// node. Failing that it returns the oldest that is sound, or any.
func (cs *conns) choose(k *call) (best *conn) {
	if len(cs.all) == 0 {
		return nil
	}
	origin := k.session.family.homeOrigin()
	isNew := origin == 0 && k.op == wire.OpAcquire && len(k.session.client.nodes.addrs) > 1
	for _, cn := range cs.all {
		fits := cn.origin == origin || isNew && cn.role == wire.RolePreferred
		// After a change of view, an idle conn still has its role in the last.
		if fits && cn.sound() && (best == nil || cn.toldAt > best.toldAt) {
			best = cn
		}
	}
	if best != nil {
		return best
	}
	cs.missed = cs.missed || isNew
	return cs.all[max(0, slices.IndexFunc(cs.all, (*conn).sound))]
}

// calls returns how many are queued or unanswered.
func (cs *conns) calls() (count int) {
	for _, cn := range cs.all {
		count += len(cn.queue) + len(cn.pending)
	}
	return count
}

// wakeWriters wakes those that have calls to send.
func (cs *conns) wakeWriters() {
	for _, cn := range cs.all {
		if len(cn.queue) > 0 {
			wake(cn.work)
		}
	}
}

// watch drops the conns that are no use, and looks for better ones.
func (cs *conns) watch(now instant) {
	refresh := cs.missed && now >= cs.lookAt
	if refresh {
		cs.missed, cs.lookAt = false, now+lookGap
		wake(cs.look)
	}
	// A node that is cut off would hold every Do that came to it for seconds, while the
	// others go on without it.
	serving := func(cn *conn) bool { return cn.inView() && now-cn.toldAt < asideLimit/2 }
	for _, cn := range cs.all {
		cn.watch(now)
		waitsForView := len(cs.all) > 1 && len(cn.pending) > 0 && !cn.inView()
		refresh = refresh || waitsForView || cn.late // what silenced one may have silenced others
		if !waitsForView || !slices.ContainsFunc(cs.all, serving) {
			cn.asideSince = now
		} else if now-cn.asideSince > asideLimit {
			cn.fail(errNotReady)
		}
	}
	for _, cn := range cs.all {
		if refresh {
			cn.probe(now)
		}
	}
}

// serveAll carries calls on first, and on conns to the other addresses once those are
// wanted, until none is left. It returns whether any call had a real answer, and why
// the last conn ended.
func (c *Client) serveAll(first *conn) (served bool, err error) {
	type change struct {
		node int
		conn *conn // nil unless it has just been made
	}
	dialling, stop := context.WithCancel(c.life)
	defer stop()
	// Each address that is taken owes one change, so none of them blocks.
	taken, changes := make([]bool, len(c.nodes.addrs)), make(chan change, len(c.nodes.addrs))
	open := map[int]*conn{}
	serve := func(cn *conn) {
		taken[cn.node], open[cn.node] = true, cn
		cn.begin(c)
		go func() {
			cn.serve()
			changes <- change{node: cn.node}
		}()
	}
	dial := func(node int) {
		ctx, cancel := context.WithTimeout(dialling, dialTimeout)
		defer cancel()
		cn, _ := c.nodes.connect(ctx, node) // it is tried again at a later miss
		changes <- change{node, cn}
	}
	for serve(first); slices.Contains(taken, true); {
		select {
		case <-c.conns.look:
			for node := range taken {
				if !taken[node] && len(open) > 0 {
					taken[node] = true
					go dial(node)
				}
			}
		case changed := <-changes:
			taken[changed.node] = false
			if ended := open[changed.node]; ended != nil {
				delete(open, ended.node)
				served, err = served || ended.served, context.Cause(ended.ctx)
				c.nodes.passOver(ended.node)
			} else if changed.conn != nil && len(open) > 0 {
				serve(changed.conn)
			} else if changed.conn != nil {
				_ = changed.conn.socket.CloseNow()
			}
			if len(open) == 0 {
				stop()
			}
		}
	}
	return served, err
}

// wake signals on a channel that has room for one signal.
func wake(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
