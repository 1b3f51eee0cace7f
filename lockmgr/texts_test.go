package lockmgr

import (
	"strconv"
	"strings"
	"testing"

	"github.com/lockd/lockd/api/wire"
)

func (r *rig) lockAt(session uint64, key, site string, wait wire.Duration) wire.Answer {
	return r.call(session, wire.Call{Op: wire.OpAcquire, Open: &spec, Wait: wait, Locks: claims(wire.Exclusive, []string{key}), Site: site, Flags: wire.Brief})
}

func siteOfHolder(m *Manager, key string) string { return m.LocksOf([]string{key})[0].Holders[0].Site }

func TestAMillionSitesLeaveTheTableLevel(t *testing.T) {
	r := newRig(1, roomy)
	m := r.nodes[0]
	r.lockAt(1, "leader", "elect.go:1", 0)
	var early int64
	for i := range 1_000_000 {
		site := "generated.go:" + strconv.Itoa(i)
		r.lockAt(2, "k", site, 0)
		if i%1000 == 0 && siteOfHolder(m, "k") != site {
			t.Fatalf("the hold from %s shows %q", site, siteOfHolder(m, "k"))
		}
		r.unlock(2, "k")
		if i == 100_000 {
			early = liveHeap()
		}
	}
	if grown, kept := liveHeap()-early, len(m.table.texts.byID); grown > 1<<20 || kept != maxIdleTexts+1 {
		t.Errorf("the heap has grown by %d bytes, and %d sites are kept", grown, kept)
	}
	if site := siteOfHolder(m, "leader"); site != "elect.go:1" {
		t.Errorf("the hold that lasted shows %q", site)
	}
}

func TestWhileTheTableIsFullAHoldHasNoSite(t *testing.T) {
	r := newRig(1, roomy)
	m, without := r.nodes[0], 0
	for i := range 2 * maxTextBytes / wire.MaxSiteBytes {
		key := strconv.Itoa(i)
		site := strings.Repeat("x", 1000) + ":" + key
		wantCode(t, r.lockAt(1, key, site, 0), "")
		if got := siteOfHolder(m, key); got == "" {
			without++
		} else if got != site {
			t.Fatalf("the hold of %s shows %q", key, got)
		}
	}
	if without == 0 || m.table.texts.bytes > maxTextBytes {
		t.Errorf("%d holds have no site, and the table has %d bytes", without, m.table.texts.bytes)
	}
	r.call(1, wire.Call{Op: wire.OpClose})
	site := strings.Repeat("y", wire.MaxSiteBytes)
	r.lockAt(2, "k", site, 0)
	if siteOfHolder(m, "k") != site {
		t.Error("there is no room even after those holds have ended")
	}
}

func TestBusyNamesAHolderOfAnyHome(t *testing.T) {
	r := newRig(3, roomy)
	r.lockAt(1, "k", "holder.go:1", 0)
	wantHolder := func(what string, answer wire.Answer) {
		t.Helper()
		wantCode(t, answer, wire.CodeBusy)
		if h := answer.Problem.Holders; len(h) != 1 || h[0].Session != idOf(1).String() || h[0].Key != "k" || h[0].Site != "holder.go:1" {
			t.Errorf("%s is told of %+v", what, h)
		}
	}
	wantHolder("a try at its home", r.lockAt(4, "k", "try.go:1", 0))
	wantHolder("a try elsewhere", r.lockAt(2, "k", "try.go:1", 0))
	r.lockAt(2, "k", "wait.go:1", second)
	wantHolder("a try behind a waiter", r.lockAt(5, "k", "try.go:1", 0))
	r.pass(second)
	wantHolder("a wait that ran out", r.answers[2])
	r.pass(20 * second)
	for _, m := range r.nodes {
		if texts := m.table.texts; texts.idleCount != len(texts.byID) || len(m.acquirer.inquiries.byID) > 0 {
			t.Errorf("%s still uses a site, or inquires", m.config.Name)
		}
	}
}

func TestBusyDoesNotWaitLongForPeers(t *testing.T) {
	for name, giveUp := range map[string]func(*Manager){
		"silence":       func(m *Manager) { m.Advance(m.Deadline()) },
		"a view change": func(m *Manager) { m.Suspend() },
	} {
		r := newRig(2, roomy)
		r.lockAt(1, "k", "", 0)
		r.lockAt(2, "k", "", second)
		m := r.nodes[0]
		m.Advance(r.now.Add(second))
		r.wantWaiting(t, 2)
		giveUp(m)
		if answer := r.answers[2]; answer.Problem == nil || answer.Waited != second || m.clock.now > r.now.Add(second+inquiryTimeout) {
			t.Errorf("after %s the answer is %+v", name, answer)
		}
	}
}
