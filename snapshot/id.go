package snapshot

import (
	"fmt"

	"github.com/lockd/lockd/api/wire"
)

//go:generate go tool msgp -io=false -tests=false
//msgp:vartuple ID

// ID names a snapshot. An initiator never uses a number twice in one view.
type ID struct {
	Initiator wire.NodeID
	Number    uint64
}

func (id ID) String() string { return fmt.Sprintf("%v-%d", id.Initiator, id.Number) }
