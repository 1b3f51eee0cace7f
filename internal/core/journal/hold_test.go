package journal

import (
	"math"
	"testing"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/lockmgr"
)

func TestAHoldIsPackedWithoutLoss(t *testing.T) {
	for _, mode := range []wire.Mode{wire.Shared, wire.Exclusive, wire.Permit} {
		for _, count := range []uint32{0, 1, 511, 512, wire.MaxPoolLimit} {
			for _, fence := range []wire.Fence{1, 1<<53 - 1} {
				h := lockmgr.Hold{Key: "k", Mode: mode, Count: count, Fence: fence, Granted: fence - 1, Since: -1, Call: math.MaxUint64, Site: math.MaxUint64}
				if got := packHold(&h).unpack("k"); got != h {
					t.Errorf("%+v became %+v", h, got)
				}
			}
		}
	}
}
