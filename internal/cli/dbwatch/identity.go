package dbwatch

import (
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	// maxSharedTags bounds the memory of tags that have shown that threads share them.
	maxSharedTags = 10_000
	// settleFor is how long the connections of one session must stand still before
	// their tag is believed. Threads that share a tag show it in that time.
	settleFor = time.Second
)

// identity is the tag that a connection stands for, or why its tag is ignored.
// Both are empty for a connection that stands for itself.
type identity struct {
	tag   string
	doubt doubt
}

// sharedTags are the tags that have shown that they are not one thread of work. What
// one server shows holds for them all.
type sharedTags = lru.Cache[string, struct{}]

func newSharedTags() *sharedTags {
	tags, _ := lru.New[string, struct{}](maxSharedTags) // fails only for a size below 1
	return tags
}

// tagHistory decides which tags to believe, from one observation after another.
//
// A pooler can leave one client's tag on a server connection that it then gives to
// another client, as PgBouncer does before 1.22. The server cannot tell that from a
// client that is still there. But only a tag that outlasts its transaction can be
// passed on, and such a tag shows on an idle connection.
type tagHistory struct {
	// trustConnections says that there is no pooler.
	trustConnections bool
	shared           *sharedTags
	// lasting has the tags that were seen between transactions. One is forgotten
	// when no connection has it.
	lasting map[string]bool
	// direct has the tag of each connection that had it before its first statement.
	// Its client made that connection, since a pooler needs a statement to set a tag.
	direct map[connID]string
	// crowds has the tags that the last look showed on several connections.
	crowds map[string]crowd
	// last is what the last look showed. inOwnWay tells which of those have blocked
	// another connection with their tag.
	last     map[connID]connection
	inOwnWay map[connID]bool
}

// crowd tells since when the connections of one tag have stood still.
type crowd struct {
	statements int64 // the sum of their latest
	since      time.Time
}

// identify returns each connection's identity. It must see every observation.
func (h *tagHistory) identify(o observation, now time.Time) map[connID]identity {
	identities, byTag := make(map[connID]identity, len(o.connections)), map[string][]connID{}
	for id, c := range o.connections {
		identities[id] = c.claimed
		if c.claimed.tag != "" && !c.remote { // a server gave that tag, to one connection's work
			byTag[c.claimed.tag] = append(byTag[c.claimed.tag], id)
		}
	}
	h.findLasting(o, byTag)
	h.findCommits(o)
	unsettled := h.findShared(o, byTag, now)
	for tag, ids := range byTag {
		_, shared := h.shared.Get(tag)
		for _, id := range ids {
			switch {
			case h.lasting[tag] && h.direct[id] == "" && !h.trustConnections:
				identities[id] = identity{doubt: doubtLasting}
			case shared:
				identities[id] = identity{doubt: doubtShared}
			case unsettled[tag]:
				identities[id] = identity{}
			}
		}
	}
	return identities
}

func (h *tagHistory) findLasting(o observation, byTag map[string][]connID) {
	lasting, direct := map[string]bool{}, map[connID]string{}
	for tag, ids := range byTag {
		for _, id := range ids {
			c := o.connections[id]
			if h.direct[id] == tag || c.idle && c.unused {
				direct[id] = tag
			}
			if h.lasting[tag] || c.idle && direct[id] == "" {
				lasting[tag] = true
			}
		}
	}
	h.lasting, h.direct = lasting, direct
}

// findShared notes the tags that show that they are not one thread of work, and
// returns those that may yet show it.
//
// Say that one connection waits for another with the same tag, which is idle. One
// piece of work may have blocked itself, or two requests of a service may share the
// tag. The server shows no difference. A session is one thread of work by definition,
// so its id is believed, unless a whole process was given it at login. Other names are not.
func (h *tagHistory) findShared(o observation, byTag map[string][]connID, now time.Time) (unsettled map[string]bool) {
	waitsTwice, waitsForItself := waitingTags(o)
	crowds, unsettled := map[string]crowd{}, map[string]bool{}
	for tag, ids := range byTag {
		if waitsTwice[tag] || overlap(o, ids) {
			h.shared.Add(tag, struct{}{})
		}
		session := isSession(tag)
		if session {
			ids = slices.DeleteFunc(slices.Clone(ids), func(id connID) bool { return o.connections[id].idle })
		}
		if !waitsForItself[tag] && !inOneDatabase(o, ids) {
			continue
		}
		before, again := h.crowds[tag]
		crowds[tag] = before.next(o, ids, now)
		atLogin := slices.ContainsFunc(ids, func(id connID) bool { return h.direct[id] != "" })
		if again && (!session || atLogin) {
			h.shared.Add(tag, struct{}{})
		}
		unsettled[tag] = now.Sub(crowds[tag].since) < settleFor
	}
	h.crowds = crowds
	return unsettled
}

func (c crowd) next(o observation, ids []connID, now time.Time) crowd {
	var statements int64
	for _, id := range ids {
		statements += o.connections[id].statement
	}
	if statements == c.statements && !c.since.IsZero() {
		return c
	}
	return crowd{statements, now}
}

// waitingTags finds the tags that wait in two connections at once, and those of which
// one connection waits for another.
func waitingTags(o observation) (twice, forItself map[string]bool) {
	twice, forItself = map[string]bool{}, map[string]bool{}
	waiting := map[string]connID{}
	for _, w := range o.waits {
		tag := o.connections[w.waiter].claimed.tag
		if other, ok := waiting[tag]; ok && other != w.waiter {
			twice[tag] = true
		}
		waiting[tag] = w.waiter
		for _, blocker := range w.blockers {
			if blocker != w.waiter && o.connections[blocker].claimed.tag == tag {
				forItself[tag] = true
			}
		}
	}
	return twice, forItself
}

// overlap reports whether one of some connections began a statement while another
// was running one.
func overlap(o observation, ids []connID) bool {
	var latest int64
	for _, id := range ids {
		latest = max(latest, o.connections[id].statement)
	}
	return slices.ContainsFunc(ids, func(id connID) bool {
		c := o.connections[id]
		return c.running && c.statement != 0 && c.statement < latest
	})
}

// findCommits notes the sessions' ids that have ended a transaction while another of their
// connections ran a query. That is two queries at once, but overlap misses it, since the
// tag goes with the transaction.
func (h *tagHistory) findCommits(o observation) {
	stillRunning := map[string]bool{}
	for id, c := range o.connections {
		if was := h.last[id]; was.running && c.running && c.statement != 0 && c.statement == was.statement {
			stillRunning[c.claimed.tag] = true
		}
	}
	inOwnWay := map[connID]bool{}
	for id, was := range h.last {
		switch tag := was.claimed.tag; {
		case was.idle || !isSession(tag):
		case o.connections[id].claimed.tag == tag:
			inOwnWay[id] = h.inOwnWay[id]
		case stillRunning[tag] || h.inOwnWay[id]: // a query that waited for it has ended with it
			h.shared.Add(tag, struct{}{})
		}
	}
	for _, w := range o.waits {
		tag := o.connections[w.waiter].claimed.tag
		for _, id := range w.blockers {
			if id != w.waiter && tag != "" && o.connections[id].claimed.tag == tag {
				inOwnWay[id] = true
			}
		}
	}
	h.last, h.inOwnWay = o.connections, inOwnWay
}

// inOneDatabase reports whether two of some connections are. The parts of a
// distributed transaction are in one database each.
func inOneDatabase(o observation, ids []connID) bool {
	used := map[string]bool{}
	for _, id := range ids {
		used[o.connections[id].database] = true
	}
	return len(used) < len(ids)
}
