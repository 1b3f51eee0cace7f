package election

import (
	"sync"
	"time"
)

// A write is overdue when it has taken stallFactor times as long as usual,
// within these bounds. So a disk that is always slow is not taken for stalled.
const (
	stallFactor = 4
	minStall    = time.Second
	maxStall    = 10 * time.Second
)

// disk runs the writes to Raft's file one at a time, and times them.
type disk struct {
	// fault, if set, runs before each write. Tests delay or fail writes with it.
	fault func() error

	writing sync.Mutex // held for a whole write

	mu    sync.Mutex // never held during a write
	times samples
	state diskState
}

// diskState is what the writes so far tell of the disk.
type diskState struct {
	typical   time.Duration // of one write, which is two fsyncs
	busySince time.Time     // when the write in progress began, or zero
	lastGood  time.Time     // when the last write that succeeded in time began
	late      bool          // the last write was overdue when it ended
	failure   error         // of the last write
}

func (s diskState) patience() time.Duration {
	return min(max(stallFactor*s.typical, minStall), maxStall)
}

// overdue reports whether the write in progress has taken too long.
func (s diskState) overdue() bool {
	return !s.busySince.IsZero() && time.Since(s.busySince) > s.patience()
}

func (d *disk) current() diskState {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.state
}

func (d *disk) write(write func() error) (err error) {
	d.writing.Lock()
	defer d.writing.Unlock()
	d.begin()
	defer func() { d.end(err) }()
	if d.fault != nil {
		if err := d.fault(); err != nil {
			return err
		}
	}
	return write()
}

func (d *disk) begin() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.state.busySince = time.Now()
}

func (d *disk) end(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	s := &d.state
	s.late, s.failure = s.overdue(), err
	if err == nil {
		d.times.add(time.Since(s.busySince))
		s.typical = d.times.typical()
		if !s.late {
			s.lastGood = s.busySince
		}
	}
	s.busySince = time.Time{}
}
