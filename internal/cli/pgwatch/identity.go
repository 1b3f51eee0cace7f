package pgwatch

// identity is the tag that a connection stands for, or why its tag is ignored.
// Both are empty for a connection with no tag.
type identity struct {
	tag   string
	doubt doubt
}

// tagHistory decides which tags to believe, from one observation after another.
//
// A pooler can leave one client's application_name on a server connection that it
// then gives to another client, as PgBouncer does before 1.22. The server cannot
// tell that from a client that is still there. But only a tag that outlasts its
// transaction can be passed on, and such a tag shows on an idle connection.
type tagHistory struct {
	// trustConnections says that there is no pooler.
	trustConnections bool
	// lasting has the tags that were seen between transactions. One is forgotten
	// when no connection has it.
	lasting map[string]bool
	// direct has the tag of each connection that had it before its first statement.
	// Its client made that connection, since a pooler needs a statement to set a tag.
	direct map[int32]string
}

// identify returns each connection's identity, by process id. It must see every
// observation.
func (h *tagHistory) identify(o observation) map[int32]identity {
	identities := make(map[int32]identity, len(o.connections))
	lasting, direct := map[string]bool{}, map[int32]string{}
	for pid, c := range o.connections {
		tag, doubt := parseTag(c.Application)
		identities[pid] = identity{tag, doubt}
		if tag == "" {
			continue
		}
		if h.direct[pid] == tag || c.Idle && c.Unused {
			direct[pid] = tag
		}
		if h.lasting[tag] || c.Idle && direct[pid] == "" {
			lasting[tag] = true
		}
	}
	h.lasting, h.direct = lasting, direct

	for pid, id := range identities {
		if lasting[id.tag] && direct[pid] == "" && !h.trustConnections {
			identities[pid] = identity{doubt: doubtLasting}
		}
	}
	shared := sharedTags(o.waits, identities)
	for pid, id := range identities {
		if shared[id.tag] {
			identities[pid] = identity{doubt: doubtShared}
		}
	}
	return identities
}

// sharedTags finds the tags that wait in two connections at once, or for themselves.
func sharedTags(waits []lockWait, identities map[int32]identity) map[string]bool {
	shared, waiting := map[string]bool{}, map[string]int32{}
	for _, w := range waits {
		tag := identities[w.PID].tag
		if tag == "" {
			continue
		}
		if other, ok := waiting[tag]; ok && other != w.PID {
			shared[tag] = true
		}
		waiting[tag] = w.PID
		for _, blocker := range w.Blockers {
			if blocker != w.PID && identities[blocker].tag == tag {
				shared[tag] = true
			}
		}
	}
	return shared
}
