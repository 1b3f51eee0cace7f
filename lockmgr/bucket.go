package lockmgr

import "github.com/cespare/xxhash/v2"

// MaxBuckets is how many buckets a server hashes keys into.
const MaxBuckets = 1 << 16

// buckets keeps the preferred node's tokens for keys that it has never seen.
//
// It asks its peers for the buckets, and each gives those in which its table has no
// key: no hold, ghost, request or token. A bucket that all have given is an exclusive
// token for all its keys, since a peer must now ask before it takes any.
//
// A peer's request ends the bucket's token, even one that is still being asked for.
// Otherwise a peer could give the bucket and then be granted a key of it, all before
// a slower peer's answer arrived.
type buckets struct {
	count int      // as in Limits.Buckets
	keys  []uint32 // how many of the table's keys are in each bucket

	wanted  int // all of them on the preferred node, and otherwise none
	tokens  bucketSet
	asked   bucketSet // will be tokens, unless an awaited peer keeps them
	awaited peerSet

	// A peer may keep a bucket for days, so each asking that gains nothing doubles the
	// pause before the next. Both count calls of Manager.Tick.
	pause, pauseLeft int
}

const maxBucketPause = 64

// bucketSet has a bit for each bucket.
type bucketSet []byte

func newBucketSet(size int) bucketSet { return make(bucketSet, (size+7)/8) }

func (s bucketSet) has(i int) bool { return s[i/8]&(1<<(i%8)) != 0 }
func (s bucketSet) add(i int)      { s[i/8] |= 1 << (i % 8) }
func (s bucketSet) remove(i int)   { s[i/8] &^= 1 << (i % 8) }

// of returns a key's bucket, which the nodes must agree on. The simulator has only a
// few, so that keys share them.
func (b *buckets) of(key string) uint16 {
	return uint16(xxhash.Sum64String(key) % MaxBuckets * uint64(b.count) / MaxBuckets)
}

// reset drops every token.
func (b *buckets) reset(preferred bool) {
	*b = buckets{count: b.count, keys: b.keys}
	if preferred {
		b.wanted, b.tokens, b.asked = b.count, newBucketSet(b.count), newBucketSet(b.count)
	}
}

func (b *buckets) hasToken(bucket uint16) bool { return b.wanted > 0 && b.tokens.has(int(bucket)) }

// yield gives up a key's bucket, because a peer has asked for the key.
func (b *buckets) yield(key string) {
	if b.wanted == 0 {
		return
	}
	i := int(b.of(key))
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
	for i := range b.wanted {
		if !b.tokens.has(i) {
			b.asked.add(i)
			b.awaited = peers
		}
	}
	return b.awaited != 0
}

// unused returns the buckets that this node can give.
func (b *buckets) unused() bucketSet {
	given := newBucketSet(len(b.keys))
	for i, keys := range b.keys {
		if keys == 0 { //plant:true bucket-given-while-in-use
			given.add(i)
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
