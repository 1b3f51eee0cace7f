package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/testrig/proctest"
)

// session is what a worker needs of REST or of a client. A refusal by the
// cluster is a *wire.Problem.
type session interface {
	ID() string
	Acquire(ctx context.Context, wait time.Duration, claims ...wire.Claim) (wire.Fence, error)
	Unlock(ctx context.Context, keys ...string) error
	Close(ctx context.Context) error
	// Deadline is until when the session's locks were promised.
	Deadline() time.Time
	// renew extends the lease, if that does not happen by itself.
	renew(ctx context.Context) error
}

type clientSession struct{ *client.Session }

func (s clientSession) renew(context.Context) error { return s.Err() }

const (
	pollWait = 500 * time.Millisecond
	// attemptTimeout is short, so that calls are often repeated on another node
	// while a first copy is still on its way.
	attemptTimeout = pollWait + 300*time.Millisecond
)

// restSession makes each call on a random node, and repeats it until one answers.
type restSession struct {
	nodes    []*proctest.Node
	id       string
	seq      uint64
	deadline time.Time
}

type restAnswer struct {
	ID         string     `json:"id"`
	Fence      wire.Fence `json:"fence"`
	ValidForMS int64      `json:"valid_for_ms"`
}

func openREST(ctx context.Context, nodes []*proctest.Node, ttl time.Duration) (*restSession, error) {
	s := &restSession{nodes: nodes}
	answer, err := s.call(ctx, http.MethodPost, "/v1/sessions", map[string]any{"name": "rest", "ttl": ttl.String()})
	s.id = answer.ID
	return s, err
}

func (s *restSession) ID() string          { return s.id }
func (s *restSession) Deadline() time.Time { return s.deadline }

func (s *restSession) Acquire(ctx context.Context, wait time.Duration, claims ...wire.Claim) (wire.Fence, error) {
	var locks []map[string]any
	for _, claim := range claims {
		lock := map[string]any{"key": claim.Key, "mode": claim.Mode}
		if claim.Mode == wire.Permit {
			lock = map[string]any{"key": claim.Key, "limit": claim.Limit, "count": claim.Count}
		}
		locks = append(locks, lock)
	}
	for {
		answer, err := s.call(ctx, http.MethodPost, "/v1/acquire", map[string]any{"session": s.id, "locks": locks, "wait": min(wait, pollWait).String()})
		if wait != client.Forever || proctest.Code(err) != wire.CodeBusy {
			return answer.Fence, err
		}
	}
}

func (s *restSession) Unlock(ctx context.Context, keys ...string) error {
	_, err := s.call(ctx, http.MethodPost, "/v1/release", map[string]any{"session": s.id, "keys": keys})
	return err
}

func (s *restSession) renew(ctx context.Context) error {
	_, err := s.call(ctx, http.MethodPost, "/v1/sessions/"+s.id+"/renew", nil)
	return err
}

func (s *restSession) Close(ctx context.Context) error {
	_, err := s.call(ctx, http.MethodDelete, "/v1/sessions/"+s.id, nil)
	return err
}

func (s *restSession) call(ctx context.Context, method, path string, body map[string]any) (answer restAnswer, err error) {
	for ctx.Err() == nil {
		if body["session"] != nil {
			s.seq++
			body["seq"] = s.seq
		}
		var into any = &answer
		if method == http.MethodDelete {
			into = nil
		}
		attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
		sent := time.Now()
		err = s.nodes[rand.N(len(s.nodes))].Call(attempt, method, path, body, into)
		cancel()
		if until := sent.Add(time.Duration(answer.ValidForMS) * time.Millisecond); err == nil && until.After(s.deadline) {
			s.deadline = until
		}
		if code := proctest.Code(err); err == nil || code != "" && code != wire.CodeUnavailable {
			return answer, err
		}
		time.Sleep(5 * time.Millisecond)
	}
	return answer, errors.Join(ctx.Err(), fmt.Errorf("last attempt: %v", err)) //nolint:errorlint // its code is no answer
}
