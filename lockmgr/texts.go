package lockmgr

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/lockd/lockd/api/wire"
)

const (
	// maxTextBytes is the room for texts, which is some 20,000 usual sites. While all
	// of them are in use, a hold or a session with a new one goes without.
	maxTextBytes = 8 << 20
	// maxIdleTexts is how many are kept that nothing uses.
	maxIdleTexts = 4096
	// textEntryBytes is what a text costs besides its bytes, here and in the journal.
	textEntryBytes = 220
)

// texts keeps what many holds and sessions share: sites, and the processes of clients.
//
// Invariant: the journal has the same texts, so a change needs only a number. That
// number is a hash, so it means the same on every home, and an adopted hold cannot
// come to show another's site.
type texts struct {
	effects Effects

	byValue   map[string]*text
	byID      map[TextID]*text
	idle      list[text] // least recently used first
	idleCount int
	bytes     int64
}

// text is a site or a process. A nil *text is none.
type text struct {
	id     TextID
	value  string
	users  int
	inIdle entry[text]
}

func (t *text) String() string {
	if t == nil {
		return ""
	}
	return t.value
}

func (t *text) number() TextID {
	if t == nil {
		return 0
	}
	return t.id
}

func newTexts(effects Effects) *texts {
	return &texts{effects: effects, byValue: map[string]*text{}, byID: map[TextID]*text{}}
}

// use returns the text with a value, or nil if there is no room for it. The caller
// must release it.
func (ts *texts) use(value string) *text {
	if value == "" {
		return nil
	}
	if t := ts.byValue[value]; t != nil {
		return ts.retain(t)
	}
	for ts.idleCount >= maxIdleTexts || ts.idleCount > 0 && !ts.hasRoomFor(value) {
		ts.forget(ts.idle.first())
	}
	if !ts.hasRoomFor(value) {
		return nil
	}
	sum := sha256.Sum256([]byte(value))
	id := TextID(binary.BigEndian.Uint64(sum[:]))
	if id == 0 || ts.byID[id] != nil {
		return nil
	}
	return ts.retain(ts.add(&Text{id, value}))
}

func (ts *texts) hasRoomFor(value string) bool {
	return ts.bytes+textEntryBytes+textBytes(value) <= maxTextBytes
}

// retain counts one more user of t, and returns it.
func (ts *texts) retain(t *text) *text {
	if t == nil {
		return nil
	}
	if t.users == 0 {
		ts.idle.remove(&t.inIdle)
		ts.idleCount--
	}
	t.users++
	return t
}

func (ts *texts) release(t *text) {
	if t == nil {
		return
	}
	t.users--
	if t.users == 0 {
		ts.addIdle(t)
	}
}

func (ts *texts) addIdle(t *text) {
	ts.idle.pushBack(&t.inIdle, t)
	ts.idleCount++
}

// restore takes a text of an adopted home, whether or not there is room. It journals
// the text again, since the change that forgets it may not have been sealed yet.
func (ts *texts) restore(stored *Text) {
	if ts.byID[stored.ID] == nil {
		ts.add(stored)
	}
}

func (ts *texts) add(stored *Text) *text {
	t := &text{id: stored.ID, value: stored.Value}
	ts.byValue[t.value], ts.byID[t.id] = t, t
	ts.bytes += textEntryBytes + textBytes(t.value)
	ts.addIdle(t)
	ts.effects.Journal(Change{Kind: TextAdded, Text: stored}, false)
	return t
}

func (ts *texts) forget(idle *text) {
	ts.idle.remove(&idle.inIdle)
	ts.idleCount--
	ts.bytes -= textEntryBytes + textBytes(idle.value)
	delete(ts.byValue, idle.value)
	delete(ts.byID, idle.id)
	ts.effects.Journal(Change{Kind: TextDropped, Text: &Text{ID: idle.id}}, false)
}

// labels returns the labels of s and of its process, which nobody may change.
func (s *session) labels() map[string]string { return wire.WithProcess(s.Labels, s.process.String()) }
