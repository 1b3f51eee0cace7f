package lockmgr

import "github.com/lockd/lockd/api/wire"

// memory is the running estimate of what a Manager keeps. Each part adds to it
// what it takes, and subtracts the same when it lets go.
type memory struct {
	used, limit int64
	kept        int64 // the most of the limit that is kept for other names
}

// full reports whether some name may be refused.
func (m *memory) full() bool { return m.used >= m.limit-m.kept }

// What things cost, in bytes. A test compares these with the real heap.
const (
	sessionBytes    = 330 + journalSessionBytes
	holdBytes       = 112 + journalHoldBytes
	keyBytes        = 126
	labelsBytes     = 340 // of a map that has any
	labelBytes      = 72
	abortBytes      = 64
	stepBytes       = 80 // of a cycle, beyond its encoding
	leaseQueueBytes = 112
	placeBytes      = 112
	ghostBytes      = 48
	queueBytes      = 320
	requestBytes    = 500
	claimBytes      = 96
	wireClaimBytes  = 32
	familyBytes     = 80
	spanBytes       = 48
	timerBytes      = 72
	kinBytes        = 100
	useBytes        = 80
	awaitBytes      = 340
	poolsMapBytes   = 230
	poolBytes       = 48
	mapSlotBytes    = 48

	// The node's copy of the journal shares its texts with the Manager.
	journalSessionBytes = 150
	journalHoldBytes    = 80
)

// textBytes allows for the allocator, which rounds sizes up by an eighth at most.
func textBytes(text string) int64 { return int64(len(text) + len(text)/8 + 8) }

func (p *Profile) bytes() int64 {
	bytes := sessionBytes + textBytes(p.Name) + textBytes(p.Owner) + int64(len(p.Serves))
	if p.Span != nil {
		bytes += spanBytes
	}
	if p.Labels == nil {
		return bytes
	}
	for name, value := range p.Labels {
		bytes += labelBytes + textBytes(name) + textBytes(value)
	}
	return bytes + labelsBytes
}

func (a *Abort) bytes() int64 {
	if a == nil {
		return 0
	}
	encoded := int64(a.Msgsize()) // its field names take about as much as string headers do
	if a.Incident != nil {
		encoded += stepBytes * int64(cap(a.Incident.Cycle))
	}
	return abortBytes + encoded + encoded/8
}

func (w *await) bytes() int64 {
	bytes := awaitBytes + textBytes(w.call) + textBytes(w.what)
	if w.use != nil {
		bytes += useBytes + textBytes(w.use.Connection)
	}
	return bytes
}

func poolsBytes(pools int) int64 {
	if pools == 0 {
		return 0
	}
	return poolsMapBytes + poolBytes*int64(pools)
}

func (k *key) bytes() int64 { return keyBytes + textBytes(k.name) }

func (p *place) bytes() int64 { return placeBytes + 5*int64(len(p.keyHashes)) }

func (r *request) bytes() int64 { return requestBytes + claimBytes*int64(len(r.claims)) }

// bytes counts the claims as the client sent them, which the wait keeps.
func (w *wait) bytes() int64 {
	bytes := wireClaimsBytes(w.asked)
	if separate := &w.needed[0] != &w.asked[0]; separate {
		bytes += wireClaimsBytes(w.needed)
	}
	return bytes
}

func wireClaimsBytes(claims []wire.Claim) int64 {
	bytes := wireClaimBytes * int64(cap(claims))
	for i := range claims {
		bytes += textBytes(claims[i].Key)
	}
	return bytes
}
