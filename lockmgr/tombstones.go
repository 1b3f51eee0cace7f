package lockmgr

// tombstones remembers the sessions ended most recently, so that a late copy
// of the call that opened one does not open it again. A copy that is later
// still takes its locks for one lease, as a dead client would.
type tombstones[ID comparable] struct {
	recent, older map[ID]struct{}
}

const tombstonesPerGeneration = 4096

func (t *tombstones[ID]) add(id ID) {
	if len(t.recent) == tombstonesPerGeneration {
		clear(t.older)
		t.recent, t.older = t.older, t.recent
	}
	if t.recent == nil {
		t.recent = map[ID]struct{}{}
	}
	t.recent[id] = struct{}{}
}

func (t *tombstones[ID]) has(id ID) bool {
	_, recent := t.recent[id]
	_, older := t.older[id]
	return recent || older
}

func (t *tombstones[ID]) remove(id ID) {
	delete(t.recent, id)
	delete(t.older, id)
}
