package api

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lib/printable"
)

// public is the role of a route that needs no token.
const public Role = ""

var (
	errNoToken     = wire.Problemf(wire.CodeUnauthorized, "this node needs a token: send the header Authorization: Bearer TOKEN")
	errWrongToken  = wire.Problemf(wire.CodeUnauthorized, "this node does not know that token: it may have been revoked, or be another cluster's")
	errCrossOrigin = wire.Problemf(wire.CodeForbidden, "a web page from another origin may not change anything here: call lockd from a server, or from its own dashboard")

	crossOrigin = http.NewCrossOriginProtection()
)

// admit decides whether a request may use a route, and who is calling. The
// caller of a public route is nil.
func (s *Server) admit(r *http.Request, route *route) (*caller, *wire.Problem) {
	// A page whose own name has been made to resolve to this machine is, to the
	// browser, of the same origin. Only the Host header gives it away.
	if s.keys.open() && !literalHost(r.Host) {
		return nil, wire.Problemf(wire.CodeForbidden,
			"a node without tokens answers only to localhost or an IP address, not to the Host %.80q: use one of those, or give it tokens", r.Host)
	}
	if foreignWrite(r, route) {
		return nil, errCrossOrigin
	}
	if route.role == public {
		return nil, nil
	}
	secret := bearer(r.Header)
	who := s.keys.find(secret)
	switch {
	case who != nil:
		return who, who.mayUse(route)
	case secret == "":
		return nil, errNoToken
	default:
		return nil, errWrongToken
	}
}

func literalHost(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	if host == "" || strings.EqualFold(strings.TrimSuffix(host, "."), "localhost") {
		return true
	}
	_, err := netip.ParseAddr(host)
	return err == nil
}

func foreignWrite(r *http.Request, route *route) bool {
	if route.path == wire.StreamPath {
		// It opens with a GET, but a page could write through it.
		r = &http.Request{Method: http.MethodPost, URL: r.URL, Host: r.Host, Header: r.Header}
	}
	return crossOrigin.Check(r) != nil
}

func bearer(header http.Header) string {
	scheme, secret, _ := strings.Cut(header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(secret)
}

// need refuses a caller whose role is less than role.
func (c *caller) need(role Role) *wire.Problem {
	if c.role == Operator || roleRanks[c.role] >= roleRanks[role] {
		return nil
	}
	return wire.Problemf(wire.CodeForbidden, "the token %q has the role %s, and this call needs %s: use another token", c.name, c.role, role)
}

// sign marks a call as the caller's, whatever the call said of itself. Every
// role may read every session, and a token with prefixes is shown only its part.
func (c *caller) sign(call *wire.Call) {
	call.Owner = c.name
	call.Flags &^= wire.Operator
	if c.role == Operator && c.scope.IsAll() || call.Op == wire.OpGet {
		call.Flags |= wire.Operator
	}
}

// audit logs what an operator asked for. It is written before the outcome is
// known, since an action whose answer was lost may still have happened.
func (s *Server) audit(who *caller, from, action string, details ...any) {
	s.log.Info("operator action", append([]any{"action", action, "token", who.name, "from", from}, details...)...)
}

func (s *Server) auditAbort(who *caller, from string, call *wire.Call) {
	s.audit(who, from, "abort", "session", call.Session.String(), "force", call.Flags&wire.Force != 0, "reason", printable.Text(call.Reason))
}
