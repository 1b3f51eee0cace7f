package api

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestAPulseBeatsOnlyWhileTheReaderIsAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p pulse
		var beats atomic.Int32
		p.start(func() { beats.Add(1) })
		expect := func(when string, want int32) {
			time.Sleep(5*pulseInterval + time.Millisecond)
			if got := beats.Swap(0); got != want {
				t.Errorf("%s: %d beats, want %d", when, got, want)
			}
		}
		expect("at first", 0)
		p.leave()
		p.rest()
		expect("after a short absence", 0)
		p.leave()
		expect("during a long one", 5)
		p.rest()
		expect("after that", 0)
	})
}

func TestOnlyASilenceIsBroken(t *testing.T) {
	q := newAnswerQueue(&budget{limit: 1 << 20}, func() {})
	for i, want := range []bool{true, false, true} {
		q.breakSilence()
		unsent := q.take()
		if (unsent != nil) != want {
			t.Fatalf("beat %d sent %v", i, unsent)
		}
		if want {
			q.sent(unsent)
		}
	}
}
