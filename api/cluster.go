package api

import (
	"net/http"
	"net/url"

	"github.com/lockd/lockd/api/scope"
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lib/printable"
)

type health struct {
	Status  string `json:"status"`
	Warning string `json:"warning,omitempty" jsonschema:"What slows the node down, and what to do about it."`
}

type statsList struct {
	Nodes []wire.Stats `json:"nodes"`
}

type whoami struct {
	Name string `json:"name"`
	Role Role   `json:"role"`
	Open bool   `json:"open" jsonschema:"The node has no tokens, and every caller is an operator."`

	Keys        []string      `json:"keys,omitempty" jsonschema:"The prefixes of the keys that it may use and see, unless that is all."`
	MaxSessions int64         `json:"max_sessions,omitempty"`
	MaxHolds    int64         `json:"max_holds,omitempty"`
	MaxTTL      wire.Duration `json:"max_ttl,omitempty"`
}

func (s *Server) alive(r request) *wire.Problem {
	if err := s.backend.Alive(); err != nil {
		return wire.Problemf(wire.CodeUnavailable, "%v", err)
	}
	return r.reply(http.StatusOK, health{Status: "ok"})
}

func (s *Server) ready(r request) *wire.Problem {
	if s.leaving() {
		return errLeaving
	}
	err := s.backend.Ready()
	if err == nil {
		return r.reply(http.StatusOK, health{Status: "ready", Warning: s.backend.Warning()})
	}
	return wire.Problemf(wire.CodeUnavailable, "%s", problemOf(err).Detail)
}

func (s *Server) whoami(r request) *wire.Problem {
	c, share := r.caller, s.keys.shareOf(r.caller)
	return r.reply(http.StatusOK, whoami{c.name, c.role, c.identity == anyone, c.scope.Prefixes, share.Sessions, share.Holds, share.TTL})
}

func (s *Server) getCluster(r request) *wire.Problem {
	cluster := s.backend.Cluster()
	cluster.TraceURL = s.traceURL
	return r.reply(http.StatusOK, cluster)
}

func (s *Server) getStats(r request) *wire.Problem {
	nodes, err := s.backend.Stats(r.context())
	return r.result(statsList{scope.Stats(r.caller.scope, nodes)}, err)
}

func (s *Server) getMetrics(r request) *wire.Problem {
	if !r.caller.scope.IsAll() {
		r.Request.URL.RawQuery = url.Values{"owner": {r.caller.name}}.Encode()
	}
	s.metrics.ServeHTTP(r.Writer, r.Request)
	return nil
}

func (s *Server) removeNode(r request) *wire.Problem {
	if problem := s.readBody(r, &noFields{}); problem != nil {
		return problem
	}
	node := r.param("name")
	s.audit(r.caller, r.Request.RemoteAddr, "remove node", "node", printable.Text(shorten(node)))
	r.Status(http.StatusNoContent)
	return problemOf(s.backend.Remove(r.context(), node))
}

func (s *Server) endGrace(r request) *wire.Problem {
	if problem := s.readBody(r, &noFields{}); problem != nil {
		return problem
	}
	s.audit(r.caller, r.Request.RemoteAddr, "end grace")
	r.Status(http.StatusNoContent)
	return problemOf(s.backend.EndGrace(r.context()))
}
