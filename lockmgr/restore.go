package lockmgr

import "github.com/lockd/lockd/api/wire"

// Reserve makes room for a Restore of this many more sessions and holds.
func (m *Manager) Reserve(sessions, holds int) {
	m.sessions.byID.reserve(sessions)
	m.table.keys.reserve(holds)
}

// Restore loads part of a session from a copy of the journal, while suspended:
// first every text, and for each session Opened, then Aborted and Held. Sessions may come in any order. Each gets a
// full lease, since its last home may have renewed it just before it stopped.
// Children are linked to their parents by Resume.
func (m *Manager) Restore(change Change) { m.sessions.restore(&change) }

func (ss *sessions) restore(change *Change) {
	texts := ss.table.texts
	if change.Kind == TextAdded {
		texts.restore(change.Text)
		return
	}
	if change.Kind == Opened {
		s := ss.add(change.Session, change.Profile)
		s.process = texts.retain(texts.byID[s.Process])
		s.seq, s.journalledSeq = change.Seq, change.Seq
		ss.lastRestored = s
		if s.span().EndsAt != 0 {
			ss.restoreAtMost(s)
		}
		if s.Parent != (wire.SessionID{}) {
			ss.families.restored = append(ss.families.restored, s)
		}
		return
	}
	s := ss.lastRestored // saves a look-up, since a session's parts mostly come together
	if s == nil || s.id != change.Session {
		s = ss.byID.get(change.Session)
	}
	switch change.Kind {
	case Aborted:
		ss.setAbort(s, change.Abort)
	case Held:
		h := ss.table.setHold(s, ss.table.use(change.Hold.Key), change.Hold, texts.byID[change.Hold.Site])
		if s.lingers() {
			ss.timeLingering(h)
		}
	default:
		panic("lockmgr: a copy is restored from TextAdded, Opened, Aborted and Held only")
	}
}
