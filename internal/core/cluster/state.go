// Package cluster is what one node knows of the cluster: the views, who leads,
// and its links to the others. Every part of a node reads it.
package cluster

import (
	"encoding/binary"
	"hash/crc32"
	"hash/fnv"
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/ledger"
	"github.com/lockd/lockd/internal/core/protocol"
)

// State is one node's place in the cluster. Only core.Node changes the views.
type State struct {
	ID   wire.NodeID
	Boot uint64
	Now  wire.Instant
	// Ticks counts periods of housekeeping. Patience is measured in ticks, so that a
	// node's own pause is not blamed on others.
	Ticks uint64

	Standing Standing
	Links    *Links

	Config ledger.Config
	Self   *ledger.Member // in the active view; nil if this process is not in it
	// Serving is true from when the active view is installed until a link in it
	// breaks, or there is a later one. Peers are its other members meanwhile.
	Serving bool
	Peers   []wire.NodeID
	// LastWorked is when a call made here could last be answered.
	LastWorked wire.Instant

	homes map[wire.Origin]*ledger.Member
}

// Standing is what the election says of this node.
type Standing struct {
	Leader  wire.NodeID // 0 if not known
	Leading bool        // it leads, and has applied the whole log
	Voters  []wire.NodeID
	// Unfit, unless empty, is why this node must be in no view.
	Unfit string
	// Leaderless, unless empty, is why there is no leader.
	Leaderless string
}

// New returns the state of a node that knows of no view and no peer.
func New(id wire.NodeID, own protocol.Status, now wire.Instant) *State {
	return &State{ID: id, Boot: own.Boot, Now: now, LastWorked: now, Links: newLinks(id, own, now)}
}

// SetConfig takes a newer Config.
func (s *State) SetConfig(config ledger.Config) {
	s.Config, s.Self, s.homes = config, nil, map[wire.Origin]*ledger.Member{}
	for i := range config.Active.Members {
		m := &config.Active.Members[i]
		if m.ID == s.ID && m.Boot == s.Boot {
			s.Self = m
		}
		s.homes[m.Origin] = m
		for _, origin := range m.Origins {
			s.homes[origin] = m
		}
	}
}

// View returns the number of the active view.
func (s *State) View() uint64 { return s.Config.Active.Number }

// In reports whether this process is a member of v.
func (s *State) In(v *ledger.View) bool { return v.Has(s.ID, s.Boot) }

// Changing reports whether calls must wait for the next view.
func (s *State) Changing() bool { return s.Config.Next != nil || s.Self != nil && !s.Serving }

// Working reports whether calls made here can be answered just now, by this node
// or by the members that it forwards them to.
func (s *State) Working() bool {
	if s.Self != nil || s.Config.Next != nil {
		return s.Serving
	}
	m := s.Nearest()
	return m != nil && s.Links.Statuses[m.ID].Broken != s.View()
}

// DownFor reports whether the node has not been working for at least d.
func (s *State) DownFor(d wire.Duration) bool { return !s.Working() && s.Now.Sub(s.LastWorked) >= d }

// Reaches reports whether m is this process, or one that it has a link to.
func (s *State) Reaches(m *ledger.Member) bool { return m == s.Self || s.Links.Statuses.Reaches(m) }

// Nearest returns this node if it is a member, or else one that it reaches, or nil.
func (s *State) Nearest() *ledger.Member {
	if s.Self != nil {
		return s.Self
	}
	members := s.Config.Active.Members
	if i := slices.IndexFunc(members, func(m ledger.Member) bool { return s.Links.Statuses.Reaches(&m) }); i >= 0 {
		return &members[i]
	}
	return nil
}

// Origin returns the origin for sessions opened through this node, or 0.
func (s *State) Origin() wire.Origin {
	if m := s.Nearest(); m != nil {
		return m.Origin
	}
	return 0
}

// Role returns this node's part in the active view. The preferred member is the one
// with the oldest origin, so a node that joins or returns changes nothing for clients.
func (s *State) Role() wire.Role {
	if !s.Serving {
		return wire.RoleAside
	}
	hasSenior := slices.ContainsFunc(s.Config.Active.Members, func(m ledger.Member) bool { return m.Origin < s.Self.Origin })
	if hasSenior { //plant:false every-member-is-preferred
		return wire.RoleMember
	}
	return wire.RolePreferred
}

// HomeOf returns the member on which an origin's sessions live, or nil if it has none.
func (s *State) HomeOf(origin wire.Origin) *ledger.Member {
	if s.Self != nil && s.Self.Origin == origin {
		return s.Self
	}
	return s.homes[origin]
}

// HomeOfSource picks the member that keeps a source, whichever node it reports
// through, so that each report replaces the last. The choice changes only when
// that member leaves or a better one joins.
func (s *State) HomeOfSource(name string) *ledger.Member {
	var best *ledger.Member
	var bestScore uint32
	for i := range s.Config.Active.Members {
		m := &s.Config.Active.Members[i]
		hash := fnv.New64a()
		hash.Write(binary.BigEndian.AppendUint32(nil, uint32(m.ID)))
		hash.Write([]byte(name))
		if score := crc32.ChecksumIEEE(hash.Sum(nil)); best == nil || score > bestScore {
			best, bestScore = m, score
		}
	}
	return best
}
