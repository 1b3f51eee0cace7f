package daemon

import (
	"github.com/lockd/lockd/api"
	"github.com/lockd/lockd/internal/daemon/alert"
	"github.com/lockd/lockd/internal/server"
)

// Config is what a node is started with.
type Config struct {
	// Node.URL is made from HTTP by default. Node.Logger serves the whole node.
	Node server.Config
	// HTTP is the address of the API. Port 0 picks a free one.
	HTTP string
	// TLSCert and TLSKey name PEM files. With them the API speaks HTTPS.
	TLSCert, TLSKey string
	// Tokens are the callers that are let in. With none, anyone is an operator.
	Tokens []api.Token
	Limits api.Limits
	Alerts alert.Config
	// TraceURL is the page of a trace, with {trace_id} in place of its id.
	TraceURL string
}
