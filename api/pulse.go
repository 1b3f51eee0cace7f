package api

import (
	"sync/atomic"
	"time"
)

// pulseInterval is under half of the shortest silence that a client bears.
const pulseInterval = 100 * time.Millisecond

// pulse beats while a stream's reader is away from its socket, as when it waits for a
// long step of the node. The client's probe lies unread meanwhile. Without a sign of life
// the client would take the node for dead, and add all its calls to another's load.
// A stream that is idle costs no timer.
type pulse struct {
	timer       *time.Timer
	away, armed atomic.Bool
}

// start takes what to do for a beat, which must not block.
func (p *pulse) start(beat func()) {
	p.timer = time.AfterFunc(time.Hour, func() {
		p.armed.Store(false)
		if p.away.Load() {
			beat()
			p.arm()
		}
	})
	p.timer.Stop()
}

// leave and rest tell when the reader has left its socket, and when it is back or done.
func (p *pulse) leave() {
	p.away.Store(true)
	p.arm()
}

func (p *pulse) rest() { p.away.Store(false) }

func (p *pulse) arm() {
	if !p.armed.Swap(true) {
		p.timer.Reset(pulseInterval)
	}
}
