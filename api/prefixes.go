package api

import (
	"strings"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/teams"
)

// scopedRoutes are the routes whose handlers keep to a caller's prefixes, by id. A
// token with prefixes is refused every other, so a new route shows it nothing by mistake.
var scopedRoutes = map[string]bool{
	"openSession": true, "renewSession": true, "closeSession": true, "abortSession": true,
	"acquire": true, "release": true, "await": true, "openStream": true, "reportWaits": true,
	"listLocks": true, "listSessions": true, "getSession": true, "listSources": true,
	"listDeadlocks": true, "getDeadlock": true, "listPatterns": true, "listStuck": true, "listInversions": true, "followEvents": true,
	"getGraph": true, "getOverview": true, "takeSnapshot": true,
	"getCluster": true, "getStats": true, "whoami": true, "getMetrics": true,
}

// mayUse refuses a route that is beyond the caller's role or prefixes.
func (c *caller) mayUse(route *route) *wire.Problem {
	if problem := c.need(route.role); problem != nil || c.scope.IsAll() || scopedRoutes[route.id] {
		return problem
	}
	return wire.Problemf(wire.CodeForbidden, "this call concerns the whole cluster, and the token %q has prefixes: use one that has none", c.name)
}

// mayName refuses a key outside the caller's prefixes. It does not repeat the key.
func (c *caller) mayName(key string) *wire.Problem {
	if c.scope.HasKey(key) {
		return nil
	}
	return forbidden("key", "the token %q may use only keys that begin with %.1000s", c.name, `"`+strings.Join(c.scope.Prefixes, `" or "`)+`"`)
}

// mayCall refuses a valid call that is beyond the caller's prefixes, or its team's max-ttl.
func (c *caller) mayCall(call *wire.Call, all *teams.Teams) *wire.Problem {
	for i := 0; !c.scope.IsAll() && i < len(call.Locks); i++ {
		if problem := c.mayName(call.Locks[i].Key); problem != nil {
			return problem
		}
	}
	if call.Open == nil {
		return nil
	}
	longest, field := all.Of(c.name).TTL, "ttl"
	if longest == 0 || call.Open.OutlivesClient() <= longest {
		return nil
	}
	if call.Open.AtLeast > longest {
		field = "at_least"
	}
	return forbidden(field, "the token %q has a max-ttl of %v: give no more than that", c.name, longest)
}

func forbidden(field, format string, args ...any) *wire.Problem {
	problem := wire.Problemf(wire.CodeForbidden, field+": "+format, args...)
	problem.Field = field
	return problem
}

// fitDefaultTTL gives a session that names no ttl the longest that its caller may have,
// if that is less than the usual.
func (f *sessionFields) fitDefaultTTL(share teams.Share) {
	if f.TTL == nil {
		f.TTL = &duration{least(share.TTL, wire.DefaultTTL)}
	}
}
