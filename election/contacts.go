package election

import (
	"slices"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/platform/datadir"
	"github.com/lockd/lockd/internal/platform/peer"
)

// outsiderMemory is how long a node that is not in the Raft configuration is
// dialled after it was last seen.
const outsiderMemory = time.Minute

// contactBook saves where the other nodes are, so that a restarted node finds
// them without Join.
type contactBook struct {
	*member
	dir    *datadir.Dir
	gossip *gossip

	saved        []peer.Contact
	missingSince map[wire.NodeID]time.Time
	sharedNames  map[[2]wire.NodeID]bool // the pairs that have been logged
}

// openContactBook tells the port of the nodes that were saved.
func openContactBook(m *member, dir *datadir.Dir, gossip *gossip) *contactBook {
	var contacts []peer.Contact
	if err := dir.ReadJSON(datadir.ContactsFile, &contacts); err != nil {
		m.log.Warn("cannot read the other nodes' addresses, and will rely on --join", "file", datadir.ContactsFile, "reason", err)
	}
	for _, contact := range contacts {
		m.port.Learn(contact)
	}
	return &contactBook{member: m, dir: dir, gossip: gossip, missingSince: map[wire.NodeID]time.Time{}, sharedNames: map[[2]wire.NodeID]bool{}}
}

func (b *contactBook) run() {
	repeat(b.ctx, b.changed, time.Second, func() {
		b.forgetOutsiders()
		b.reportSharedNames()
		b.save()
	})
}

func (b *contactBook) save() {
	contacts := b.port.Contacts()
	if slices.Equal(contacts, b.saved) {
		return
	}
	b.saved = contacts
	if err := b.dir.WriteJSON(datadir.ContactsFile, contacts); err != nil {
		b.log.Warn("cannot save the other nodes' addresses", "reason", err)
	}
}

func (b *contactBook) forgetOutsiders() {
	servers := b.servers()
	for _, contact := range b.port.Contacts() {
		id := contact.ID
		switch _, isServer := servers[id]; {
		case isServer || b.port.Linked(id) || b.gossip.isAlive(id):
			delete(b.missingSince, id)
		case b.missingSince[id].IsZero():
			b.missingSince[id] = time.Now()
		case time.Since(b.missingSince[id]) > outsiderMemory:
			delete(b.missingSince, id)
			b.port.Forget(id)
		}
	}
}

func (b *contactBook) reportSharedNames() {
	named := map[string]peer.Contact{b.port.Self().Name: b.port.Self()}
	for _, contact := range b.port.Contacts() {
		if !b.port.Linked(contact.ID) {
			continue
		}
		first, taken := named[contact.Name]
		// A wiped node may link before the link to its old self is seen to end.
		if pair := [2]wire.NodeID{first.ID, contact.ID}; taken && first.Addr != contact.Addr && !b.sharedNames[pair] {
			b.sharedNames[pair] = true
			b.log.Error("two running nodes have the same name: restart one with its own --name",
				"name", contact.Name, "first", first.Addr, "second", contact.Addr)
		}
		named[contact.Name] = contact
	}
}
