package peer

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	maxComplaints = 256 // faults remembered, so as to log each once
	// refusalLasts is how long a refusal counts as current. A node that still
	// wants in has called again by then.
	refusalLasts = 3 * refusedRedial
)

// refusal is a failed handshake with a lockd node, which only an operator can mend.
type refusal struct{ error }

var errNotLockd = errors.New("it does not speak lockd's cluster protocol: --join takes cluster ports, and clients use the HTTP port")

// complaints logs each lasting fault once, however often it is met, and keeps
// the latest refusal.
type complaints struct {
	log    *slog.Logger
	logged *lru.Cache[string, struct{}]

	mu        sync.Mutex
	refusal   string
	refusedAt time.Time
}

func newComplaints(log *slog.Logger) *complaints {
	logged, _ := lru.New[string, struct{}](maxComplaints) // fails only for a size below 1
	return &complaints{log: log, logged: logged}
}

// failedHandshake takes note of err, unless it is the network that failed.
func (c *complaints) failedHandshake(host string, err error) {
	var alert *net.OpError
	if errors.Is(err, errWrongSecret) || errors.As(err, &alert) && alert.Op == "remote error" {
		err = refusal{errWrongSecret}
	}
	refused := errors.As(err, &refusal{})
	if refused {
		c.mu.Lock()
		c.refusal, c.refusedAt = fmt.Sprintf("cannot talk to the node at %s: %v", host, err), time.Now()
		c.mu.Unlock()
	}
	if refused || errors.Is(err, errNotLockd) {
		c.logOnce("cannot talk to another node", host, err)
	}
}

func (c *complaints) logOnce(what, host string, cause error) {
	seen, _ := c.logged.ContainsOrAdd(what+host+cause.Error(), struct{}{})
	if seen {
		return
	}
	log := c.log
	if host != "" {
		log = log.With("host", host)
	}
	log.Error(what, "reason", cause)
}

// Refusal says why this node and another cannot talk, as when their versions or
// secrets differ. It is empty if no handshake has failed like that lately.
func (p *Port) Refusal() string {
	c := p.complaints
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.refusedAt) > refusalLasts {
		return ""
	}
	return c.refusal
}
