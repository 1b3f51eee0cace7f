package api

import (
	"strings"
	"testing"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/server"
)

// drain decodes all that a queue would send.
func drain(t *testing.T, q *answerQueue) (messages []wire.Answers) {
	t.Helper()
	unsent := q.take()
	for i := range unsent.starts {
		var message wire.Answers
		if rest, err := message.UnmarshalMsg(unsent.message(i)); err != nil || len(rest) > 0 {
			t.Fatalf("message %d: %v, with %d bytes left", i, err, len(rest))
		}
		if size := len(unsent.message(i)); size > writeBufferBytes || len(message.Answers) > wire.MaxFrameCalls {
			t.Errorf("message %d has %d answers in %d bytes", i, len(message.Answers), size)
		}
		messages = append(messages, message)
	}
	return messages
}

func admit(q *answerQueue, calls ...wire.Call) int {
	return len(q.admit(calls, make([]*wire.Problem, len(calls))))
}

func TestAnswersThatGatherLeaveTogetherAndInOrder(t *testing.T) {
	q := newAnswerQueue(&newClients().budget, nil)
	q.tell(server.State{Origin: 7})
	q.deliver(server.State{Origin: 7}, []wire.Answer{{ID: 0}})
	q.deliver(server.State{Origin: 7}, []wire.Answer{{ID: 1}})
	if m := drain(t, q); len(m) != 2 || len(m[0].Answers) != 0 || len(m[1].Answers) != 2 || m[1].Origin != 7 {
		t.Fatalf("got %+v, want a greeting and then both answers", m)
	}

	const total = 3 * wire.MaxFrameCalls
	for id := range uint64(total) {
		q.deliver(server.State{Origin: 8}, []wire.Answer{{ID: id}})
	}
	var next uint64
	for _, message := range drain(t, q) {
		for _, answer := range message.Answers {
			if answer.ID != next || message.Origin != 8 {
				t.Fatalf("answer %d from origin %d came in place %d", answer.ID, message.Origin, next)
			}
			next++
		}
	}
	if next != total {
		t.Errorf("%d of %d answers left", next, total)
	}
}

func TestStreamAtItsLimitCanStillRenewAndRelease(t *testing.T) {
	q := newAnswerQueue(&newClients().budget, nil)
	q.owed = maxStreamCalls / 2
	if n := admit(q, wire.Call{ID: 1, Op: wire.OpAcquire}, wire.Call{ID: 2, Op: wire.OpRenew}, wire.Call{ID: 3, Op: wire.OpRelease}); n != 2 {
		t.Errorf("%d calls were admitted, want the renewal and the release", n)
	}
	if a := drain(t, q)[0].Answers; len(a) != 1 || a[0].ID != 1 || a[0].Problem.Code != wire.CodeLimit {
		t.Errorf("got %+v, want the acquire refused", a)
	}
	q.deliver(server.State{}, []wire.Answer{{ID: 2}, {ID: 3}})
	if admit(q, wire.Call{ID: 4, Op: wire.OpAcquire}) != 0 {
		t.Error("an acquire was admitted at the limit")
	}
	q.deliver(server.State{}, []wire.Answer{{ID: 100}})
	if admit(q, wire.Call{ID: 4, Op: wire.OpAcquire}) != 1 {
		t.Error("an acquire was refused below the limit")
	}
}

func TestUnreadAnswersAreBounded(t *testing.T) {
	overflows := 0
	q := newAnswerQueue(&newClients().budget, func() { overflows++ })
	large := []wire.Answer{{Released: []string{strings.Repeat("k", 1<<20)}}}
	for range 2 * dropBytes >> 20 {
		q.deliver(server.State{}, large)
	}
	if overflows != 1 || q.unsentBytes() != 0 {
		t.Errorf("%d overflows, and %d bytes kept", overflows, q.unsentBytes())
	}
}

func BenchmarkAnswering(b *testing.B) {
	q := newAnswerQueue(&newClients().budget, nil)
	calls, problems, answers := []wire.Call{lockCall(1, "a")}, []*wire.Problem{nil}, []wire.Answer{{ID: 1, Fence: 9}}
	b.ReportAllocs()
	for b.Loop() {
		calls[0].ID++
		q.admit(calls, problems)
		q.deliver(server.State{}, answers)
		q.sent(q.take())
	}
}
