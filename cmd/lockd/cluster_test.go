package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
)

func TestARemovalWhoseAnswerWasLostHasWorked(t *testing.T) {
	var removed atomic.Bool
	node := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, body := http.StatusNotFound, `{"code": "not_found", "detail": "no such node"}`
		switch {
		case r.Method == http.MethodGet:
			status, body = http.StatusOK, `{"nodes": [{"name": "n1"}, {"name": "n2"}]}`
		case !removed.Load():
			removed.Store(true)
			status, body = http.StatusServiceUnavailable, `{"code": "unavailable"}`
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}))
	defer node.Close()
	wantMatch(t, invoke(t, 0, "cluster", "remove", "n2", "--addr", node.URL), `Removed node n2`)
	wantMatch(t, invoke(t, exitFailure, "cluster", "remove", "n9", "--addr", node.URL), `no such node`)
}
