package demo

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/lockd/lockd/client"
)

// service is a web service of the bank, with a lockd client and records of its own.
// Handler and Transport are all that it does to have deadlocks with others found.
type service struct {
	name   string
	record string // what its keys start with
	url    string
	locks  *client.Client
	server *http.Server
	caller *http.Client
}

func startService(name, record string, locks *client.Client) (*service, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("starting the %s service: %w", name, err)
	}
	s := &service{name: name, record: record, url: "http://" + listener.Addr().String(), locks: locks}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /"+name+"/check/{customer}", s.check)
	s.server = &http.Server{Handler: locks.Handler(mux), ReadHeaderTimeout: time.Minute}
	s.caller = &http.Client{Transport: locks.Transport(new(http.Transport))}
	go func() { _ = s.server.Serve(listener) }() // It ends with close.
	return s, nil
}

func (s *service) close() {
	s.caller.CloseIdleConnections()
	_ = s.server.Close() // The demo is over either way.
}

// check answers once nobody is changing a customer's record.
func (s *service) check(w http.ResponseWriter, r *http.Request) {
	err := s.locks.Do(r.Context(), func(ctx context.Context, session *client.Session) error {
		_, err := session.RLock(ctx, s.record+r.PathValue("customer"))
		return err
	}, client.WithName(s.name+"-check"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
	}
}

// review locks a customer's record here, and then has the other service check its
// own. between runs while only the first is held.
func (s *service) review(ctx context.Context, session *client.Session, other *service, customer string, between func()) error {
	if _, err := session.Lock(ctx, s.record+customer); err != nil {
		return err
	}
	between()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, other.url+"/"+other.name+"/check/"+customer, nil)
	if err != nil {
		return err
	}
	response, err := s.caller.Do(request)
	if err != nil {
		return errors.Join(context.Cause(ctx), err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errCheckFailed
	}
	return nil
}

// errCheckFailed comes of a visitor's aborting or closing the session of a check.
var errCheckFailed = errors.New("the other service could not make its check")
