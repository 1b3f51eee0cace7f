package wire

import (
	"hash/crc32"
	"unsafe"
)

// Buckets is how many buckets keys are hashed into. Each bucket prefers one member
// of the view, which grants its keys soonest. Any node still serves any key.
const Buckets = 1 << 16

// BucketOf returns the top 16 bits of the key's CRC-32. Nodes rely on agreeing on it.
func BucketOf(key string) uint32 {
	// Converting the key to bytes would allocate, for every call.
	return crc32.ChecksumIEEE(unsafe.Slice(unsafe.StringData(key), len(key))) >> 16
}

// BucketRange is the buckets from First up to, but not including, End.
type BucketRange struct{ First, End uint32 }

// Has reports whether the range includes a bucket.
func (r BucketRange) Has(bucket uint32) bool { return r.First <= bucket && bucket < r.End }
