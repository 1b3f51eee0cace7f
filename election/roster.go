package election

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/platform/peer"
)

// roster tells which nodes can take part in Raft, as far as this one knows.
type roster struct {
	port   *peer.Port
	vitals *vitals
	health *health
}

func (r *roster) self() wire.NodeID { return r.port.Self().ID }

// isPresent reports whether a node is linked and has not withdrawn.
func (r *roster) isPresent(id wire.NodeID) bool {
	if id == r.self() {
		return !r.health.withdrawn.Load()
	}
	return r.port.Linked(id) && !r.vitals.of(id).withdrawn
}

func (r *roster) present(ids []wire.NodeID) []wire.NodeID {
	return slices.DeleteFunc(slices.Clone(ids), func(id wire.NodeID) bool { return !r.isPresent(id) })
}

// whyNoLeader says what keeps these voters from electing one, and what to do.
func (r *roster) whyNoLeader(voters []wire.NodeID) string {
	present := r.present(voters)
	if 2*len(present) > len(voters) {
		return "a majority of the voters is there, but no election has finished: if this lasts, check their logs for a slow disk, and the network between them"
	}
	var absences []string
	for _, id := range voters {
		contact, _ := r.port.Contact(id)
		switch name := cmp.Or(contact.Name, id.String()); {
		case !r.port.Linked(id):
			absences = append(absences, name+" cannot be reached (start it, or mend the network)")
		case !r.isPresent(id):
			absences = append(absences, name+" cannot use its disk (see its log)")
		}
	}
	slices.Sort(absences)
	return fmt.Sprintf("an election needs %d of the %d voters, but %s; if a majority is gone for good, run lockd cluster recover",
		len(voters)/2+1, len(voters), strings.Join(absences, ", and "))
}
