package election

import (
	"net/netip"
	"testing"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/platform/peer"
)

func TestProcessMustStartWithWhatAnEarlierOneReported(t *testing.T) {
	hello := func(process uint64, start, now peer.Progress) peer.Hello {
		return peer.Hello{From: peer.Contact{ID: 1}, Process: process, Status: peer.Status{Start: start, Now: now}}
	}
	at := func(term, index uint64) peer.Progress { return peer.Progress{Term: term, Index: index} }
	book := progressBook{reports: map[wire.NodeID]report{}}
	book.note(hello(1, at(1, 1), at(3, 40)))
	book.note(hello(1, at(1, 1), at(2, 10))) // a handshake that was overtaken
	for name, test := range map[string]struct {
		hello      peer.Hello
		rolledBack bool
	}{
		"the same process":             {hello(1, at(1, 1), at(3, 40)), false},
		"a restart":                    {hello(2, at(3, 40), at(3, 0)), false},
		"entries are lost":             {hello(2, at(3, 39), at(3, 0)), true},
		"a vote is lost":               {hello(2, at(2, 40), at(2, 0)), true},
		"it has gone on since it lost": {hello(2, at(3, 39), at(9, 90)), true},
	} {
		if got := book.isRolledBack(test.hello); got != test.rolledBack {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestFurthestNodeRecoversOnlyIfNoMajorityIsSound(t *testing.T) {
	type statuses = map[wire.NodeID]peer.Status
	sound := func(index uint64) peer.Status { return peer.Status{Start: peer.Progress{Index: index}} }
	old := func(index uint64) peer.Status {
		return peer.Status{Start: peer.Progress{Index: index}, RolledBack: true}
	}
	for name, test := range map[string]struct {
		statuses statuses
		want     wire.NodeID
	}{
		"a majority is sound": {statuses{1: old(5), 2: sound(9), 3: sound(9)}, 0},
		"one may yet be":      {statuses{1: old(5), 2: sound(9)}, 0},
		"two are old":         {statuses{1: old(5), 2: sound(9), 3: old(7)}, 2},
		"all are old":         {statuses{1: old(5), 2: old(7), 3: old(7)}, 2},
	} {
		if got := whoRecovers([]wire.NodeID{1, 2, 3}, test.statuses); got != test.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestNewcomerStandsInOnlyForTheNodeThatItMustMean(t *testing.T) {
	node := func(id wire.NodeID, name string, port uint16) peer.Contact {
		return peer.Contact{ID: id, Name: name, Addr: netip.AddrPortFrom(netip.IPv6Loopback(), port)}
	}
	for newcomer, want := range map[peer.Contact]wire.NodeID{
		node(9, "own", 1): 1, node(9, "own", 9): 1, node(9, "shared", 3): 3, node(9, "shared", 9): 0, node(9, "new", 1): 0,
	} {
		old, _ := predecessor(newcomer, []peer.Contact{node(1, "own", 1), node(2, "shared", 2), node(3, "shared", 3)})
		if old.ID != want {
			t.Errorf("%+v stands in for %v, want %v", newcomer, old.ID, want)
		}
	}
}
