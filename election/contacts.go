package election

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/platform/peer"
)

const (
	contactsFile = "peers.json"
	// strangerMemory is how long a node that never got into the configuration
	// is dialled after it was last seen.
	strangerMemory = time.Minute
)

// recallContacts lets a restarted node find the others without Join.
func (c *Cluster) recallContacts() {
	var contacts []peer.Contact
	data, err := os.ReadFile(c.config.Dir.Path(contactsFile))
	if err == nil {
		err = json.Unmarshal(data, &contacts)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		c.log.Warn("cannot read the other nodes' addresses, and will rely on --join", "file", contactsFile, "reason", err)
	}
	for _, contact := range contacts {
		c.port.Learn(contact)
	}
}

func (c *Cluster) serverContacts() []peer.Contact {
	servers := c.servers()
	return slices.DeleteFunc(c.port.Contacts(), func(contact peer.Contact) bool {
		_, member := servers[contact.ID]
		return !member
	})
}

// keepContacts saves the contacts, prunes them, and points out shared names.
func (c *Cluster) keepContacts() {
	var saved []peer.Contact
	missing := map[wire.NodeID]time.Time{}
	namesakes := map[[2]wire.NodeID]bool{}
	repeat(c.ctx, &c.changed, time.Second, func() {
		c.forgetStrangers(missing)
		c.reportNamesakes(namesakes)
		if contacts := c.port.Contacts(); !slices.Equal(contacts, saved) {
			saved = contacts
			if err := c.config.Dir.WriteJSON(contactsFile, contacts); err != nil {
				c.log.Warn("cannot save the other nodes' addresses", "reason", err)
			}
		}
	})
}

func (c *Cluster) forgetStrangers(missing map[wire.NodeID]time.Time) {
	servers := c.servers()
	for _, contact := range c.port.Contacts() {
		id := contact.ID
		switch _, member := servers[id]; {
		case member || c.port.Linked(id) || c.gossip.isAlive(id):
			delete(missing, id)
		case missing[id].IsZero():
			missing[id] = time.Now()
		case time.Since(missing[id]) > strangerMemory:
			delete(missing, id)
			c.port.Forget(id)
		}
	}
}

func (c *Cluster) reportNamesakes(reported map[[2]wire.NodeID]bool) {
	named := map[string]peer.Contact{c.config.Name: c.port.Self()}
	for _, contact := range c.port.Contacts() {
		if !c.port.Linked(contact.ID) {
			continue
		}
		first, taken := named[contact.Name]
		// A wiped node may link before the link to its old self is seen to end.
		if pair := [2]wire.NodeID{first.ID, contact.ID}; taken && first.Addr != contact.Addr && !reported[pair] {
			reported[pair] = true
			c.log.Error("two running nodes have the same name: restart one with its own --name",
				"name", contact.Name, "first", first.Addr, "second", contact.Addr)
		}
		named[contact.Name] = contact
	}
}
