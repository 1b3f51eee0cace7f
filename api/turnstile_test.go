package api

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockd/lockd/api/wire"
)

func TestTurnstileQueuesBrieflyAndThenRefuses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := newTurnstile("reads", 1)
		first := gate.enter(t.Context())
		time.AfterFunc(turnTimeout/2, gate.leave)
		second, third := gate.enter(t.Context()), gate.enter(t.Context())
		if first != nil || second != nil || third == nil || third.Code != wire.CodeLimit {
			t.Errorf("got %v, %v and %v; want only the last refused", first, second, third)
		}
	})
}
