package ledger

import (
	"testing"
	"time"

	"github.com/lockd/lockd/api/wire"
)

func floorIn(year int) int64 { return WallFloor(wire.At(time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC))) }

func TestTheFloorOutrunsGrantsAndLeavesRoomWhateverTheClockSays(t *testing.T) {
	if perSecond := (floorIn(2028) - floorIn(2027)) / (365 * 24 * 3600); perSecond < 1_900_000 {
		t.Errorf("it rises by %d a second", perSecond)
	}
	if past, future := floorIn(1970), floorIn(2250); past != 0 || future > MaxCeiling/2+1 {
		t.Errorf("it is %d in 1970, and %d in 2250", past, future)
	}
}

func TestOneWrongClockOfThreeDoesNotMoveTheFloor(t *testing.T) {
	for _, wrong := range []int{1970, 2090} {
		state, _ := State{}.Apply(Command{Propose: &Propose{View: View{Members: make([]Member, 3)}}})
		state, _ = state.Apply(Command{Activate: &Activate{View: 1, Ready: []Ready{{WallFloor: floorIn(2030)}, {WallFloor: floorIn(wrong)}, {WallFloor: floorIn(2030)}}}})
		if state.Config.Floor != floorIn(2030) {
			t.Errorf("with a clock in %d, the floor is %d", wrong, state.Config.Floor)
		}
	}
}
