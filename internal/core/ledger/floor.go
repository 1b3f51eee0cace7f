package ledger

import "github.com/lockd/lockd/api/wire"

// Each view starts its fences above a floor that is read from the wall clock. While
// the cluster keeps its data, nothing depends on that. When the data is lost, or
// restored from a backup, it is why fences still rise.
const (
	floorEpoch = wire.Instant(1_767_225_600e9) // the start of 2026
	// The floor rises by one each 512 ns, which is faster than any cluster grants.
	floorShift = 9
	// maxWallFloor is reached in 2099. A clock that is further ahead than that still
	// leaves half of all fences.
	maxWallFloor = 1 << 52
)

// WallFloor returns the floor that a time stands for.
func WallFloor(now wire.Instant) int64 {
	return min(int64(max(now, floorEpoch)-floorEpoch)>>floorShift, maxWallFloor)
}
