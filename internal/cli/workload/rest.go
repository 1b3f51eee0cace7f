package workload

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
)

// rest is a lockd cluster through one HTTP request for each call, as a program
// in any language would use it.
type rest struct {
	addrs     []string
	durable   bool
	header    http.Header
	transport *http.Transport
}

// REST is a lockd cluster through plain REST, with the work spread over all the
// addresses.
func REST(cfg Config) (System, error) {
	c, err := client.New(cfg.Config)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	r := &rest{
		addrs:     c.Addrs(),
		durable:   cfg.Durable,
		header:    http.Header{"Content-Type": {"application/json"}},
		transport: &http.Transport{TLSClientConfig: cfg.TLS.Clone(), MaxIdleConnsPerHost: 1 << 14, DisableCompression: true},
	}
	if cfg.Token != "" {
		r.header.Set("Authorization", "Bearer "+cfg.Token)
	}
	return r, nil
}

func (r *rest) Open(ctx context.Context, n int) (Locker, error) {
	s := &restSession{rest: r, addr: r.addrs[n%len(r.addrs)]}
	// Nothing renews it but its calls, and it may wait for others to open. So
	// its lease is the longest that does not make it durable.
	fields := map[string]any{"name": sessionName, "ttl": wire.MaxShortTTL, "durable": r.durable}
	err := s.call(ctx, http.MethodPost, "/v1/sessions", fields, &s.opened)
	return s, err
}

func (r *rest) Close() error {
	r.transport.CloseIdleConnections()
	return nil
}

type restSession struct {
	*rest
	addr   string
	opened struct{ ID string }
	seq    uint64
	answer bytes.Buffer
}

type keyCall struct {
	Session string `json:"session"`
	Key     string `json:"key"`
	Seq     uint64 `json:"seq"`
}

func (s *restSession) on(key string) keyCall {
	s.seq++
	return keyCall{s.opened.ID, key, s.seq}
}

func (s *restSession) Lock(ctx context.Context, key string) (uint64, error) {
	for {
		var grant struct{ Fence uint64 }
		err := s.call(ctx, http.MethodPost, "/v1/acquire", s.on(key), &grant)
		switch p, _ := errors.AsType[*wire.Problem](err); {
		case p != nil && p.Code == wire.CodeBusy:
		case p != nil && p.Code == wire.CodeDeadlock:
			return 0, fmt.Errorf("%w: %w", ErrVictim, err)
		default:
			return grant.Fence, err
		}
	}
}

func (s *restSession) Unlock(ctx context.Context, key string) error {
	return s.call(ctx, http.MethodPost, "/v1/release", s.on(key), nil)
}

func (s *restSession) Close(ctx context.Context) error {
	return s.call(ctx, http.MethodDelete, "/v1/sessions/"+s.opened.ID, struct{}{}, nil)
}

func (s *restSession) call(ctx context.Context, method, path string, body, answer any) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, method, s.addr+path, bytes.NewReader(encoded))
	if err != nil {
		return err
	}
	request.Header = s.header
	response, err := s.transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("%w: %w", client.ErrUnavailable, err)
	}
	defer response.Body.Close()
	s.answer.Reset()
	if _, err := io.Copy(&s.answer, response.Body); err != nil {
		return err
	}
	if response.StatusCode/100 != 2 {
		var p wire.Problem
		if json.Unmarshal(s.answer.Bytes(), &p) != nil {
			return fmt.Errorf("%s answered HTTP %d", s.addr, response.StatusCode)
		}
		return &p
	}
	if answer == nil {
		return nil
	}
	return json.Unmarshal(s.answer.Bytes(), answer)
}
