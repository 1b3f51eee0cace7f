package api

import (
	"net/http"

	"github.com/lockd/lockd/api/scope"
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lib/printable"
)

type inversionList struct {
	Inversions []wire.Inversion `json:"inversions"`
}

func listInversions(s *Server, r request) *wire.Problem {
	return r.reply(http.StatusOK, inversionList{scope.Inversions(r.caller.scope, s.backend.Orders().Inversions(r.context()))})
}

func dismissInversion(s *Server, r request) *wire.Problem {
	if problem := s.readBody(r, &noFields{}); problem != nil {
		return problem
	}
	id := r.param("id")
	s.audit(r.caller, r.Request.RemoteAddr, "dismiss inversion", "inversion", printable.Text(shorten(id)))
	r.Status(http.StatusNoContent)
	return problemOf(s.backend.Orders().Dismiss(r.context(), id))
}
