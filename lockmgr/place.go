package lockmgr

import (
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/lockd/lockd/api/wire"
)

const placeKeptFor = wire.Duration(5 * time.Second)

// places keeps each place for a short time, so that a long poll can come back to it.
type places struct {
	memory *memory
	byAge  list[session] // those that have a place
}

// place is where a session stood in the queues when its wait ran out or its
// caller hung up. It keeps only hashes of the claims, which can be megabytes.
type place struct {
	claimsDigest uint64
	keyHashes    []uint32 // sorted
	ticket       wire.Ticket
	waitID       uint64
	since        wire.Instant
	until        wire.Instant // by the lease clock
	byAge        entry[session]
}

// keep gives the session of r, which has no place while it waits, the place of r.
func (ps *places) keep(r *request, leaseNow wire.Instant) {
	p := &place{
		claimsDigest: digestOf(r.asked), keyHashes: make([]uint32, len(r.asked)),
		ticket: r.ticket, waitID: r.waitID, since: r.since, until: leaseNow.Add(placeKeptFor),
	}
	for i, c := range r.asked {
		p.keyHashes[i] = uint32(xxhash.Sum64String(c.Key))
	}
	slices.Sort(p.keyHashes)
	r.session.place = p
	ps.byAge.pushBack(&p.byAge, r.session)
	ps.memory.used += p.bytes()
	r.session.account.Bytes += p.bytes()
}

// drop forgets the place of s, if it has one.
func (ps *places) drop(s *session) {
	if p := s.place; p != nil {
		ps.memory.used -= p.bytes()
		s.account.Bytes -= p.bytes()
		ps.byAge.remove(&p.byAge)
		s.place = nil
	}
}

func (ps *places) dropExpired(leaseNow wire.Instant) {
	for s := ps.byAge.first(); s != nil && s.place.until < leaseNow; s = ps.byAge.first() {
		ps.drop(s)
	}
}

// isFor reports whether p was kept for these claims, in any order.
func (p *place) isFor(claims []wire.Claim) bool {
	return len(claims) == len(p.keyHashes) && digestOf(claims) == p.claimsDigest
}

// names reports whether key is among the claims that p was kept for. Very rarely
// it says so of another key, which costs the session its place and nothing else.
func (p *place) names(key string) bool {
	_, found := slices.BinarySearch(p.keyHashes, uint32(xxhash.Sum64String(key)))
	return found
}

// digestOf sums the hashes of the claims, so that their order does not matter.
func digestOf(claims []wire.Claim) (digest uint64) {
	var hash xxhash.Digest
	for _, c := range claims {
		// A limit and a count are below 2^24 each.
		hash.ResetWithSeed(uint64(c.Mode)<<48 | uint64(c.Limit)<<24 | uint64(c.Count))
		_, _ = hash.WriteString(c.Key) // never fails
		digest += hash.Sum64()
	}
	return digest
}
