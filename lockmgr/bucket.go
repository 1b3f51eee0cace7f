package lockmgr

import "github.com/lockd/lockd/api/wire"

// buckets keeps this node's tokens for keys that it has never seen.
//
// Keys are hashed into buckets, and each member of the view has a range of them. It
// asks its peers for that range, and each gives the buckets in which its table has no
// key: no hold, ghost, request or token. A bucket that all have given is an exclusive
// token for all its keys, since a peer must now ask before it takes any.
//
// A peer's request ends the bucket's token, even one that is still being asked for.
// Otherwise a peer could give the bucket and then be granted a key of it, all before
// a slower peer's answer arrived.
type buckets struct {
	keys []uint32 // how many of the table's keys are in each bucket

	own     wire.BucketRange
	tokens  bucketSet
	asked   bucketSet // will be tokens, unless an awaited peer keeps them
	awaited peerSet

	// A peer may keep a bucket for days, so each asking that gains nothing doubles the
	// pause before the next. Both count calls of Manager.Tick.
	pause, pauseLeft int
}

const maxBucketPause = 64

// bucketSet has a bit for each bucket of a range.
type bucketSet []byte

func newBucketSet(of wire.BucketRange) bucketSet { return make(bucketSet, (of.End-of.First+7)/8) }

func (s bucketSet) has(i uint32) bool { return s[i/8]&(1<<(i%8)) != 0 }
func (s bucketSet) add(i uint32)      { s[i/8] |= 1 << (i % 8) }
func (s bucketSet) remove(i uint32)   { s[i/8] &^= 1 << (i % 8) }

// of returns a key's bucket. The simulator has only a few, so that keys share them.
func (b *buckets) of(key string) uint16 {
	return uint16(wire.BucketOf(key) * uint32(len(b.keys)) / wire.Buckets)
}

// reset takes a range, with no tokens. Between views it is empty.
func (b *buckets) reset(own wire.BucketRange) {
	*b = buckets{keys: b.keys, own: own, tokens: newBucketSet(own), asked: newBucketSet(own)}
}

func (b *buckets) hasToken(bucket uint16) bool {
	return b.own.Has(uint32(bucket)) && b.tokens.has(uint32(bucket)-b.own.First)
}

// yield gives up a bucket, because a peer has asked for one of its keys.
func (b *buckets) yield(bucket uint16) {
	if !b.own.Has(uint32(bucket)) {
		return
	}
	i := uint32(bucket) - b.own.First
	if b.tokens.has(i) {
		b.pause, b.pauseLeft = 0, 0
	}
	b.tokens.remove(i) //plant:skip bucket-kept-after-a-peer-asks
	b.asked.remove(i)  //plant:skip bucket-asked-for-after-a-peer-asks
}

// beginAsking reports whether it is time to ask these peers, and if so awaits them.
func (b *buckets) beginAsking(peers peerSet) bool {
	b.pauseLeft--
	if b.awaited != 0 || b.pauseLeft > 0 {
		return false
	}
	b.pauseLeft = maxBucketPause // until a token is lost
	for i := range b.own.End - b.own.First {
		if !b.tokens.has(i) {
			b.asked.add(i)
			b.awaited = peers
		}
	}
	return b.awaited != 0
}

// unused returns the buckets of a peer's range that this node can give it.
func (b *buckets) unused(of wire.BucketRange) bucketSet {
	given := newBucketSet(of)
	for i, keys := range b.keys[of.First:of.End] {
		if keys == 0 { //plant:true bucket-given-while-in-use
			given.add(uint32(i))
		}
	}
	return given
}

// take takes the buckets that the peer at a position has given.
func (b *buckets) take(position int, given bucketSet) {
	for i := range b.asked {
		b.asked[i] &= given[i]
	}
	b.awaited &^= 1 << position
	if b.awaited != 0 { //plant:false one-peer-gives-for-all
		return
	}
	b.pause = min(2*b.pause+1, maxBucketPause)
	for i, gained := range b.asked {
		if gained != 0 {
			b.tokens[i] |= gained
			b.pause = 1
		}
	}
	clear(b.asked)
	b.pauseLeft = b.pause
}
