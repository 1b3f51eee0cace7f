package journal

import (
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/lockmgr"
)

// hold is a lockmgr.Hold without its key, in five words, since a node keeps millions.
//
// Its mode and count take 22 bits. A fence is below 2^53, so each of its two fences has
// room for half of them.
type hold struct {
	fence, granted uint64
	since          wire.Instant
	call           uint64
	site           lockmgr.TextID
}

const (
	fenceBits = 53
	fenceMask = 1<<fenceBits - 1
	spareBits = 64 - fenceBits
	modeBits  = 2
	// This does not compile if a count can be too large.
	_ uint = 1<<(2*spareBits-modeBits) - 1 - wire.MaxPoolLimit
)

func packHold(h *lockmgr.Hold) hold {
	strength := uint64(h.Count)<<modeBits | uint64(h.Mode)
	return hold{
		fence: uint64(h.Fence) | strength<<fenceBits, granted: uint64(h.Granted) | strength>>spareBits<<fenceBits,
		since: h.Since, call: h.Call, site: h.Site,
	}
}

func (h hold) unpack(key string) lockmgr.Hold {
	strength := h.granted>>fenceBits<<spareBits | h.fence>>fenceBits
	return lockmgr.Hold{
		Key: key, Mode: wire.Mode(strength % (1 << modeBits)), Count: uint32(strength >> modeBits),
		Fence: wire.Fence(h.fence & fenceMask), Granted: wire.Fence(h.granted & fenceMask), Since: h.since, Call: h.call, Site: h.site,
	}
}

func (h hold) change(id wire.SessionID, key string) lockmgr.Change {
	return lockmgr.Change{Kind: lockmgr.Held, Session: id, Hold: h.unpack(key)}
}
