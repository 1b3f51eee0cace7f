package lockdgrpc

import (
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/lockd/lockd/client"
)

// clientStream waits for its call only while one of its methods is running.
//
// One goroutine may send while another receives, but a call has one waiter. The
// receiver comes first, since a send seldom blocks.
type clientStream struct {
	grpc.ClientStream
	call      *client.Call
	oneAnswer bool

	mu     sync.Mutex
	waiter step // the one that the call waits in
}

// step is a method that can block. A later one takes the wait from an earlier one.
type step int

const (
	idle step = iota
	sending
	readingHeader
	receiving
)

func (s *clientStream) SendMsg(message any) error {
	s.enter(sending)
	defer s.leave(sending)
	return s.ClientStream.SendMsg(message)
}

func (s *clientStream) Header() (metadata.MD, error) {
	s.enter(readingHeader)
	defer s.leave(readingHeader)
	return s.ClientStream.Header()
}

func (s *clientStream) RecvMsg(message any) error {
	s.enter(receiving)
	defer s.leave(receiving)
	err := s.ClientStream.RecvMsg(message)
	if err != nil || s.oneAnswer {
		s.call.End()
	}
	return err
}

func (s *clientStream) enter(next step) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if next <= s.waiter {
		return
	}
	if s.waiter != idle {
		s.call.Pause()
	}
	s.waiter = next
	s.call.Resume()
}

func (s *clientStream) leave(done step) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiter == done {
		s.waiter = idle
		s.call.Pause()
	}
}
