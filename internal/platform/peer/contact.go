package peer

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/lockd/lockd/api/wire"
)

const (
	maxDescription = 2048 // bytes of a node's name and URL
	minRedial      = 2 * time.Millisecond
	// refusedRedial spaces handshakes that someone answers and that cannot succeed.
	refusedRedial = time.Second

	// MaxRedial is the longest pause between two calls to a missing node.
	MaxRedial = 100 * time.Millisecond
)

var (
	errReplaced = errors.New("the peer opened a new link")
	errHung     = errors.New("this node is hung")
)

// Contact is how a node describes itself.
type Contact struct {
	ID   wire.NodeID    `json:"id"`
	Name string         `json:"name,omitempty"`
	URL  string         `json:"url,omitempty"`
	Addr netip.AddrPort `json:"addr"`
}

// remote is another node, to which the port keeps a link.
type remote struct {
	forget context.CancelFunc
	redial chan struct{}
	// turn is held from LinkUp to LinkDown, which orders one link's calls
	// before the next one's.
	turn sync.Mutex

	// Under Port.mu. A forgotten remote stays, so that its turn does.
	contact Contact
	known   bool
	link    *Link
	lost    bool // a link has ended, and OnExit has not been called since
}

// Learn records hearsay: what gossip or a file says of a node. The port keeps a
// link to every node that it knows of.
func (p *Port) Learn(contact Contact) { p.record(contact, false) }

// met records what a handshake showed. A process that is not cleared may yet
// prove to be a copy, so its address counts as hearsay.
func (p *Port) met(s *peerConn, other Hello) {
	p.mu.Lock()
	s.socket.peer, s.socket.kind = other.From.ID, s.call.Kind
	p.mu.Unlock()
	p.record(other.From, other.Status.Cleared)
}

func (p *Port) record(contact Contact, firstHand bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if contact.ID == p.self.ID || contact.ID == 0 || p.banned[contact.ID] || p.ctx.Err() != nil {
		return
	}
	r := p.remotes[contact.ID]
	if r == nil {
		r = &remote{redial: make(chan struct{}, 1)}
		p.remotes[contact.ID] = r
	}
	if !firstHand {
		if r.link != nil {
			return
		}
		contact.Name, contact.URL = cmp.Or(r.contact.Name, contact.Name), cmp.Or(r.contact.URL, contact.URL)
	}
	if r.contact != contact || !r.known {
		r.contact = contact
		p.config.OnChange()
	}
	if !r.known {
		ctx, cancel := context.WithCancel(p.ctx)
		r.known, r.forget = true, cancel
		p.running.Go(func() { p.keepLinked(ctx, contact.ID, r) })
	} else if r.link == nil && p.self.ID < contact.ID {
		notify(r.redial)
	}
}

// Forget stops dialling a node, until it is heard of again.
func (p *Port) Forget(id wire.NodeID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if r := p.remotes[id]; r != nil && r.known {
		r.known = false
		r.forget()
		p.config.OnChange()
	}
}

// Ban replaces the set of nodes that are refused, and told that they were
// removed. The port keeps the map.
func (p *Port) Ban(ids map[wire.NodeID]bool) {
	p.mu.Lock()
	same := maps.Equal(p.banned, ids)
	p.banned = ids
	p.mu.Unlock()
	if same {
		return
	}
	for id := range ids {
		p.Forget(id)
	}
	p.hangUp(func(s *socket) bool { return ids[s.peer] })
}

func (p *Port) isBanned(id wire.NodeID) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.banned[id]
}

// Contact returns what is known of a node, which may be this one.
func (p *Port) Contact(id wire.NodeID) (Contact, bool) {
	if id == p.self.ID {
		return p.self, true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if r := p.remotes[id]; r != nil && r.known {
		return r.contact, true
	}
	return Contact{ID: id}, false
}

// Contacts returns the other known nodes, by id.
func (p *Port) Contacts() []Contact {
	p.mu.Lock()
	defer p.mu.Unlock()
	var contacts []Contact
	for _, r := range p.remotes {
		if r.known {
			contacts = append(contacts, r.contact)
		}
	}
	slices.SortFunc(contacts, func(a, b Contact) int { return cmp.Compare(a.ID, b.ID) })
	return contacts
}

// Linked reports whether id is this node or has a link to it.
func (p *Port) Linked(id wire.NodeID) bool { return id == p.self.ID || p.linkTo(id) != nil }

// Doubt passes on gossip's verdict that a node is dead. A link that still
// hears from it knows better, and stays.
func (p *Port) Doubt(id wire.NodeID) {
	if l := p.linkTo(id); l != nil && l.silence.Load() >= doubtfulTicks {
		l.fail(errDeclaredDead)
	}
}

func (p *Port) linkTo(id wire.NodeID) *Link {
	p.mu.Lock()
	defer p.mu.Unlock()
	if r := p.remotes[id]; r != nil {
		return r.link
	}
	return nil
}

// keepLinked dials or knocks for as long as there is no link to a node.
func (p *Port) keepLinked(ctx context.Context, id wire.NodeID, r *remote) {
	for pause := minRedial; ctx.Err() == nil; pause = min(2*pause, MaxRedial) {
		if l := p.linkTo(id); l != nil {
			<-l.broken
			pause = minRedial
		}
		kind := Knock
		if p.self.ID < id {
			kind = link
		}
		conn, err := p.Dial(ctx, id, kind)
		switch {
		case err == nil && kind == link:
			p.carry(conn.(*peerConn), id)
			pause = minRedial
		case err == nil:
			conn.Close()
		case isRefused(err):
			p.mu.Lock()
			lost := r.lost
			r.lost = false
			p.mu.Unlock()
			if lost {
				p.config.OnExit(id)
			}
		case errors.Is(err, errOtherNode), errors.Is(err, errNotLockd), errors.Is(err, errWrongSecret), errors.As(err, &refusal{}), errors.As(err, new(Verdict)):
			pause = refusedRedial
		}
		sleep(ctx, pause, r.redial)
	}
}

// carry runs a link over s until it breaks.
func (p *Port) carry(s *peerConn, id wire.NodeID) {
	p.mu.Lock()
	r := p.remotes[id]
	if r == nil || p.banned[id] {
		p.mu.Unlock()
		s.Close()
		return
	}
	l := newLink(s, id, func(l *Link, cause error) { p.unlink(r, l, cause) })
	old := r.link
	r.link, r.lost = l, false
	p.mu.Unlock()
	if old != nil {
		old.fail(errReplaced)
	}
	notify(r.redial)
	p.config.OnChange()
	p.running.Go(l.out.drain)
	p.running.Go(func() { l.pulse(p.config.Alive) })

	r.turn.Lock()
	defer r.turn.Unlock()
	l.deliver(p.config.Links)
}

// unlink notes that a link broke, without waiting for its handler.
func (p *Port) unlink(r *remote, l *Link, cause error) {
	p.mu.Lock()
	if r.link == l {
		r.link, r.lost = nil, true
	}
	p.mu.Unlock()
	// Raft's connections took the same path. Left open, they would hold a call
	// until it timed out, long after the node was back.
	if !errors.Is(cause, ErrClosed) {
		p.hangUp(func(s *socket) bool { return s.peer == l.Peer && (s.kind == Raft || s.kind == Vitals) })
	}
	p.config.OnChange()
}
