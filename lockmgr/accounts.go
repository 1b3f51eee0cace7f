package lockmgr

import (
	"maps"
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/teams"
)

// accounts counts what each token's name has on this node.
type accounts struct {
	teams      teams.Teams
	byName     map[string]*Account
	withShares []*Account // in order of name
	last       *Account   // saves a look-up, since calls come in runs
}

// Account is what the sessions of one name have here.
type Account struct {
	wire.OwnerStats
	// Elsewhere is what the other homes last said of that name. The home sets it.
	Elsewhere Use
	lingering int64 // sessions
}

// Use is how much of its share a name has taken.
type Use struct{ Sessions, Holds int64 }

// Use returns what the name has taken here. A key that is waited for counts as held,
// so that no grant can pass the share. A session that only lingers does not count.
func (a *Account) Use() Use { return Use{a.Sessions - a.lingering, a.Holds + a.Waiting} }

func (as *accounts) of(name string) *Account {
	if as.last != nil && as.last.Owner == name {
		return as.last
	}
	if as.byName[name] == nil {
		as.byName[name] = &Account{OwnerStats: wire.OwnerStats{Owner: name}}
	}
	as.last = as.byName[name]
	return as.last
}

// countSession takes 1 for a session that is added, and -1 for one that has ended.
func (a *Account) countSession(s *session, change int64) {
	a.Sessions += change
	a.Bytes += change * s.bytes()
	if s.lingers() {
		a.lingering += change
	}
}

func (a *Account) countHold(k *key, change int64) {
	a.Holds += change
	a.Bytes += change * (holdBytes + k.bytes())
}

func (a *Account) countWait(r *request, change int64) {
	keys := int64(len(r.claims))
	a.Waiting += change * keys
	a.Bytes += change * (r.bytes() + r.wait.bytes() + keys*(keyBytes+queueBytes))
}

// SetTeams puts new shares in force. It takes nothing from anyone.
func (m *Manager) SetTeams(all teams.Teams) {
	as := &m.accounts
	as.teams, as.withShares = all, nil
	maps.DeleteFunc(as.byName, func(_ string, a *Account) bool {
		a.MaxSessions, a.MaxHolds, a.Elsewhere = 0, 0, Use{}
		return a.Sessions == 0 && !all.Has(a.Owner)
	})
	as.last = nil
	for _, name := range all.Names() {
		a, share := as.of(name), all.Of(name).Share
		a.MaxSessions, a.MaxHolds = share.Sessions, share.Holds
		if share.Sessions > 0 || share.Holds > 0 {
			as.withShares = append(as.withShares, a)
		}
	}
	m.SetByteLimit(m.memory.limit)
}

// WithShares returns the accounts of the names that have a share, in order of name.
func (m *Manager) WithShares() []*Account { return m.accounts.withShares }

// NeedsRoomElsewhere reports whether a call would pass its name's share, but only by
// what the other homes last said.
func (m *Manager) NeedsRoomElsewhere(call *wire.Call) bool {
	if len(m.accounts.withShares) == 0 || call.Op != wire.OpAcquire && call.Op != wire.OpOpen {
		return false
	}
	a := m.accounts.of(call.Owner)
	use := a.Use()
	dependsOnOthers := func(here, elsewhere, share int64) bool { return here <= share && here+elsewhere > share }
	return call.Op == wire.OpAcquire && dependsOnOthers(use.Holds+int64(len(call.Locks)), a.Elsewhere.Holds, a.MaxHolds) ||
		call.Open != nil && dependsOnOthers(use.Sessions+1, a.Elsewhere.Sessions, a.MaxSessions) && !m.Has(call.Session)
}

// Owners returns the figures of each name, in order. Without tokens there are none.
func (m *Manager) Owners() (owners []wire.OwnerStats) {
	for _, name := range slices.Sorted(maps.Keys(m.accounts.byName)) {
		if name != "" {
			owners = append(owners, m.accounts.byName[name].OwnerStats)
		}
	}
	return owners
}
