package api

import (
	"maps"
	"net/http"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/lockd/lockd/api/dashboard"
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/waitgraph"
)

// route is one call of the API: who may make it, what it takes and gives, and
// its handler.
type route struct {
	method, path string
	id, summary  string
	role         Role
	handle       func(*Server, request) *wire.Problem
	// cost is the memory to reserve for a read that grows with what the cluster holds.
	cost int64

	query  []parameter
	body   any      // a value of the type of the JSON body
	status int      // of success, if not 200
	answer any      // a value of the type of the JSON answer
	media  []string // the types of answers that are not JSON
}

const get, post, put, del = http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete

func routes() []route {
	return []route{
		{method: post, path: "/v1/sessions", id: "openSession", summary: "Open a session", role: Client,
			handle: (*Server).openSession, body: sessionFields{}, status: http.StatusCreated, answer: wire.Session{}},
		{method: post, path: "/v1/sessions/:id/renew", id: "renewSession", summary: "Restart a session's lease", role: Client,
			handle: onSession(wire.OpRenew), answer: wire.Session{}},
		{method: del, path: "/v1/sessions/:id", id: "closeSession", summary: "Close a session and release its locks", role: Client,
			handle: onSession(wire.OpClose), status: http.StatusNoContent},
		{method: post, path: "/v1/acquire", id: "acquire", summary: "Acquire keys, all or none", role: Client,
			handle: (*Server).acquire, body: acquireFields{}, answer: grant{}},
		{method: post, path: "/v1/release", id: "release", summary: "Release or downgrade keys", role: Client,
			handle: (*Server).release, body: releaseFields{}, answer: released{}},
		{method: post, path: "/v1/await", id: "await", summary: "Declare that a session waits for a call; repeat it while that is so", role: Client,
			handle: (*Server).await, body: awaitFields{}, status: http.StatusNoContent},
		{method: get, path: wire.StreamPath, id: "openStream", summary: "Open the client stream, a WebSocket", role: Client,
			handle: (*Server).serveStream, status: http.StatusSwitchingProtocols},
		{method: put, path: "/v1/sources/:name", id: "reportWaits", summary: "Report the waits of a system outside lockd", role: Client,
			handle: (*Server).reportSource, body: reportFields{}, answer: wire.SourceOrders{}},

		{method: get, path: "/v1/locks", id: "listLocks", summary: "List keys that are held or waited for", role: Viewer,
			handle: (*Server).listLocks, answer: wire.LockPage{}, query: []parameter{
				{"key", "string", "Only this key."},
				{"prefix", "string", "Only keys that start with this."},
				{"contended", "boolean", "Only keys with a waiter."},
				ownerParameter,
				{"blocker", "string", "Only keys with a waiter that this session holds."},
				limitParameter, cursorParameter}},
		{method: get, path: "/v1/sessions", id: "listSessions", summary: "List sessions", role: Viewer,
			handle: (*Server).listSessions, cost: pageCost, answer: wire.SessionPage{}, query: []parameter{
				{"state", "string", "active, waiting, aborted or lingering."},
				{"name", "string", "The whole name."},
				{"label", "array", "name, or name=value. All must match."},
				{"parent", "string", "Only the children of this session."},
				{"search", "string", "Part of the name or the id, in any letter case."},
				ownerParameter,
				limitParameter, cursorParameter}},
		{method: get, path: "/v1/sessions/:id", id: "getSession", summary: "Describe a session", role: Viewer,
			handle: onSession(wire.OpGet), answer: wire.Session{}},
		{method: get, path: "/v1/deadlocks", id: "listDeadlocks", summary: "List deadlocks, newest first", role: Viewer,
			handle: (*Server).listDeadlocks, cost: pageCost, answer: wire.IncidentPage{}, query: []parameter{
				{"pattern", "string", "Only deadlocks of this pattern."},
				ownerParameter,
				limitParameter, cursorParameter}},
		{method: get, path: "/v1/deadlocks/:id", id: "getDeadlock", summary: "Describe a deadlock", role: Viewer,
			handle: (*Server).getDeadlock, answer: wire.Incident{}},
		{method: get, path: "/v1/patterns", id: "listPatterns", summary: "Sum up deadlocks by their shape", role: Viewer,
			handle: (*Server).listPatterns, cost: pageCost, answer: patternList{}},
		{method: get, path: "/v1/stuck", id: "listStuck", summary: "List the deadlocks and holders that keep sessions stuck now", role: Viewer,
			handle: (*Server).listStuck, cost: graphCost, answer: stuckList{}, query: []parameter{ownerParameter}},
		{method: get, path: "/v1/sources", id: "listSources", summary: "List the systems outside lockd that report their waits", role: Viewer,
			handle: (*Server).listSources, cost: pageCost, answer: sourceList{}},
		{method: get, path: "/v1/inversions", id: "listInversions", summary: "List the lock orders that could deadlock, newest first", role: Viewer,
			handle: listInversions, cost: pageCost, answer: inversionList{}},
		{method: get, path: "/v1/events", id: "followEvents", summary: "Follow deadlocks, suspected deadlocks, stuck holders and inversions", role: Viewer,
			handle: (*Server).followEvents, media: []string{"text/event-stream"}},
		{method: get, path: "/v1/graph", id: "getGraph", summary: "Get the wait-for graph", role: Viewer,
			handle: (*Server).getGraph, cost: graphCost, answer: waitgraph.Graph{}, media: []string{dotType, "text/plain"},
			query: []parameter{{"format", "string", "json (the default), dot or mermaid."}}},
		{method: get, path: "/v1/overview", id: "getOverview", summary: "Get a recent, bounded summary of the graph", role: Viewer,
			handle: (*Server).getOverview, answer: waitgraph.Overview{}},
		{method: get, path: "/v1/snapshot", id: "takeSnapshot", summary: "Take a consistent cut of the cluster", role: Viewer,
			handle: (*Server).getSnapshot, cost: graphCost, answer: waitgraph.Cut{}},
		{method: get, path: "/v1/cluster", id: "getCluster", summary: "Describe the view and its nodes", role: Viewer,
			handle: (*Server).getCluster, answer: wire.Cluster{}},
		{method: get, path: "/v1/stats", id: "getStats", summary: "Get every member's figures", role: Viewer,
			handle: (*Server).getStats, answer: statsList{}},
		{method: get, path: "/v1/whoami", id: "whoami", summary: "Describe the caller's token", role: Viewer,
			handle: (*Server).whoami, answer: whoami{}},
		{method: get, path: "/metrics", id: "getMetrics", summary: "Get this node's Prometheus metrics", role: Viewer,
			handle: (*Server).getMetrics, media: []string{"text/plain"}},

		{method: post, path: "/v1/sessions/:id/abort", id: "abortSession", summary: "Abort a session", role: Operator,
			handle: (*Server).abortSession, body: abortFields{}, answer: wire.Session{}},
		{method: del, path: "/v1/inversions/:id", id: "dismissInversion", summary: "Dismiss an inversion", role: Operator,
			handle: dismissInversion, status: http.StatusNoContent},
		{method: del, path: "/v1/cluster/nodes/:name", id: "removeNode", summary: "Take a node out of the cluster for good", role: Operator,
			handle: (*Server).removeNode, status: http.StatusNoContent},
		{method: post, path: "/v1/cluster/end-grace", id: "endGrace", summary: "Grant again, although lost sessions' leases may still run", role: Operator,
			handle: (*Server).endGrace, status: http.StatusNoContent},

		{method: get, path: "/healthz", id: "isAlive", summary: "Tell whether the node is alive, or stuck", role: public,
			handle: (*Server).alive, answer: health{}},
		{method: get, path: "/readyz", id: "isReady", summary: "Tell whether the node can grant", role: public,
			handle: (*Server).ready, answer: health{}},
		{method: get, path: "/openapi.json", id: "getOpenAPI", summary: "Get this document", role: public,
			handle: (*Server).getOpenAPI, answer: map[string]any{}},
		{method: get, path: "/", id: "getDashboard", summary: "Get the dashboard", role: public,
			handle: serveDashboard, media: []string{"text/html"}},
		{method: get, path: "/assets/*file", id: "getAsset", summary: "Get a file of the dashboard", role: public,
			handle: serveDashboard, media: []string{"*/*"}},
	}
}

func (s *Server) newRouter() *gin.Engine {
	router := gin.New()
	router.HandleMethodNotAllowed = true
	router.RedirectTrailingSlash = false // A redirect would only hide the mistake from curl.
	router.RemoveExtraSlash = true       // An address that ends in a slash is no mistake.
	router.UseEscapedPath, router.UnescapePathValues = true, false
	for _, route := range routes() {
		router.Handle(route.method, route.path, s.handler(route))
		if route.role == public {
			router.HEAD(route.path, s.handler(route))
		}
	}
	router.NoRoute(s.handler(route{handle: notFound}))
	router.NoMethod(s.handler(route{handle: methodNotAllowed}))
	return router
}

func (s *Server) handler(route route) gin.HandlerFunc {
	return func(c *gin.Context) {
		if route.method == get {
			maps.Copy(c.Writer.Header(), pageHeaders)
		}
		if s.leaving() && route.path != wire.StreamPath {
			c.Header("Connection", "close") // so that a load balancer can pick another node
		}
		r := request{Context: c, pin: &pin{all: s.connections}, share: &share{budget: &s.budget}}
		r.share.cutOff = r.cutOff
		defer r.share.release()
		if problem := s.dispatch(r, &route); problem != nil {
			maps.Copy(c.Writer.Header(), pageHeaders)
			r.fail(problem)
		}
	}
}

func (s *Server) dispatch(r request, route *route) (problem *wire.Problem) {
	r.caller, problem = s.admit(r.Request, route)
	if problem != nil {
		return problem
	}
	if r.caller != nil && s.keys.teams.Load().AreSeveral() {
		if problem := s.requests.take(r.caller); problem != nil {
			return problem
		}
		defer s.requests.release(r.caller)
	}
	if r.caller != nil && r.Request.ContentLength == 0 {
		r.pin.set(r.context())
	}
	defer r.pin.release() // A refusal that nobody reads must not keep a connection.
	// Probes and browsers add queries of their own to what lies outside /v1.
	if strings.HasPrefix(route.path, "/v1/") {
		if s.serving.Err() != nil {
			return errLeaving
		}
		r.query, problem = parseQuery(r.Request.URL.RawQuery, route.query)
		if problem != nil {
			return problem
		}
	}
	if route.cost > 0 {
		if problem := r.share.reserve(r.context(), route.cost); problem != nil {
			return problem
		}
	}
	return route.handle(s, r)
}

var dashboardFiles = dashboard.Handler()

func serveDashboard(_ *Server, r request) *wire.Problem {
	dashboardFiles.ServeHTTP(r.Writer, r.Request)
	return nil
}

func notFound(_ *Server, r request) *wire.Problem {
	return wire.Problemf(wire.CodeNotFound, "there is nothing at %.80q: /openapi.json lists the calls", r.Request.URL.Path)
}

func methodNotAllowed(_ *Server, r request) *wire.Problem {
	return wire.Problemf(wire.CodeMethodNotAllowed, "%.80q does not take %.20s: use %s", r.Request.URL.Path, r.Request.Method, r.Writer.Header().Get("Allow"))
}
