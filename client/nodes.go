package client

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// nodes is how a client reaches the cluster, by REST or with a new conn. It
// remembers which node to try first.
type nodes struct {
	addrs       []string
	header      http.Header
	transport   *http.Transport
	giveUpAfter time.Duration
	life        context.Context // ends when the client is closed
	first       atomic.Int64    // the index of the address to try first
	serials     sync.Map        // by source: the Serial of the last answer to its reports
}

func (n *nodes) beginWith(node int) { n.first.Store(int64(node % len(n.addrs))) }

// passOver begins with the next node, if this one was first.
func (n *nodes) passOver(node int) {
	n.first.CompareAndSwap(int64(node), int64((node+1)%len(n.addrs)))
}
