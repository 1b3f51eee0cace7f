package wire

// ConflictsWith reports whether two sessions cannot hold one key, one in mode m
// and the other in mode other. Permits go together, as far as their pool's
// limit allows. Neither mode may be None.
func (m Mode) ConflictsWith(other Mode) bool { return m != other || m == Exclusive }

// QueuesBehind reports whether a request in mode m waits for an earlier request
// for the same key. Only readers pass each other. Permits keep their order, so
// that small requests cannot starve a large one.
func (m Mode) QueuesBehind(earlier Mode) bool { return m.ConflictsWith(earlier) || m == Permit }

// Covers reports whether holding a key in mode m gives all that mode other would.
func (m Mode) Covers(other Mode) bool {
	return m == other || other == None || m == Exclusive && other == Shared
}

// Covers reports whether a session that was granted c has all that other asks
// for, so that granting other would change nothing. It does not compare keys.
func (c Claim) Covers(other Claim) bool { return c.Mode.Covers(other.Mode) && c.Count >= other.Count }
