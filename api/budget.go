package api

import (
	"container/list"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lib/sleep"
)

const (
	// Up to smallBytes cost about as much as their connection does, and are not
	// counted. So ordinary locking never meets the budget.
	smallBytes = 8 << 10
	// A client is stalled once it has moved no chunk of chunkBytes for stallTime.
	chunkBytes = 64 << 10
	stallTime  = time.Second
	// Work that finds no room looks again every roomPoll, and is refused after roomTimeout.
	roomPoll    = 10 * time.Millisecond
	roomTimeout = 2 * time.Second
)

// budget bounds the memory of all requests and answers in flight.
//
// Work that can wait, such as a listing, reserves its bytes before it begins, and
// only while half of the budget is free. The other half is for what cannot be
// refused, such as the answer to a call that has taken effect. Whoever needs room
// gets it by cutting off stalled clients. If the whole budget is still exceeded,
// the clients that keep the most bytes waiting are cut off too.
type budget struct {
	limit int64
	log   *slog.Logger

	mu       sync.Mutex
	used     int64
	waiting  list.List // of the *share that wait for their client, longest stalled first
	warnedAt time.Time
}

// share is the part of a budget that one request or one direction of a conn has.
type share struct {
	budget *budget
	cutOff func() // ends the client's connection; it must not block

	counted atomic.Bool // spares a small share the budget's lock

	// The budget's lock guards the rest.
	bytes   int64
	place   *list.Element // in waiting, or nil
	movedAt time.Time
	cut     bool
}

// reserve waits for room for work that may need so many bytes. No estimate counts
// as more than a quarter of the budget, so that any work can begin in the end.
func (s *share) reserve(ctx context.Context, estimate int64) *wire.Problem {
	for began := time.Now(); !s.tryReserve(min(estimate, s.budget.limit/4)); {
		if time.Since(began) > roomTimeout {
			s.budget.warn()
			return wire.Problemf(wire.CodeLimit, "this node's %d MiB for large requests and answers are in use: try again", s.budget.limit>>20)
		}
		if !sleep.For(ctx, roomPoll) {
			return problemOf(ctx.Err())
		}
	}
	return nil
}

func (s *share) tryReserve(bytes int64) bool {
	b := s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.cutStalled(b.limit/2 - bytes)
	if b.used+bytes > b.limit/2 {
		return false
	}
	s.resize(s.bytes + bytes)
	return true
}

// hold says how many bytes wait for the client to read them or to send the rest.
// They replace whatever the share had.
func (s *share) hold(bytes int) {
	if bytes <= smallBytes {
		s.release()
		return
	}
	b := s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if s.cut {
		return
	}
	s.resize(int64(bytes))
	if s.place == nil {
		s.place, s.movedAt = b.waiting.PushBack(s), time.Now()
	}
	b.cutStalled(b.limit)
	// One share alone may exceed the limit, or a large graph could never be read.
	for b.used > b.limit && b.waiting.Len() > 1 {
		b.cut(b.largest())
	}
}

// progress says that the client has moved a chunk.
func (s *share) progress() {
	if !s.counted.Load() {
		return
	}
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	if s.place != nil {
		s.movedAt = time.Now()
		s.budget.waiting.MoveToBack(s.place)
	}
}

// release gives back all that the share has. It can be used again.
func (s *share) release() {
	if !s.counted.Load() {
		return
	}
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	s.resize(0)
}

func (s *share) resize(bytes int64) {
	s.budget.used += bytes - s.bytes
	s.bytes = bytes
	s.counted.Store(bytes > 0)
	if bytes == 0 && s.place != nil {
		s.budget.waiting.Remove(s.place)
		s.place = nil
	}
}

// cutStalled cuts off stalled clients until at most target bytes are used.
func (b *budget) cutStalled(target int64) {
	for b.used > target && b.waiting.Len() > 0 {
		s := b.waiting.Front().Value.(*share)
		if time.Since(s.movedAt) < stallTime {
			return
		}
		b.cut(s)
	}
}

func (b *budget) largest() (largest *share) {
	for e := b.waiting.Front(); e != nil; e = e.Next() {
		if s := e.Value.(*share); largest == nil || s.bytes > largest.bytes {
			largest = s
		}
	}
	return largest
}

func (b *budget) cut(s *share) {
	s.resize(0)
	s.cut = true
	s.cutOff()
	go b.warn() // The caller may hold locks that must not wait for a log.
}

// warn logs that the budget is used up, at most once a minute.
func (b *budget) warn() {
	b.mu.Lock()
	due := time.Since(b.warnedAt) > time.Minute
	if due {
		b.warnedAt = time.Now()
	}
	b.mu.Unlock()
	if due {
		b.log.Warn("the memory for requests and answers is used up, so slow clients are cut off and listings may be refused; "+
			"look for a client that does not read, or give the node more memory", "bytes", b.limit)
	}
}
