package api

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"unicode"
	"unicode/utf8"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/teams"
)

// keyring holds the tokens that are in force.
type keyring struct {
	reload  sync.Mutex
	callers atomic.Pointer[[]*caller]
	teams   atomic.Pointer[teams.Teams]
}

// caller is whoever presented one token.
type caller struct {
	identity
	scope wire.Scope
	// overview is its own, if its scope is not everything.
	overview sharedOverview
	// valid ends when the token is revoked or changes its name, role or prefixes.
	valid  context.Context
	revoke context.CancelFunc
}

// identity is all that is kept of a token. Digests are compared, not secrets,
// so that the time it takes does not even tell a secret's length.
type identity struct {
	name     string
	role     Role
	digest   [sha256.Size]byte
	prefixes string // joined by prefixSeparator, so that identities can be compared
}

// prefixSeparator is a byte that UTF-8 never has.
const prefixSeparator = "\xff"

// anyone is every caller of an open node. It lasts until the node gets tokens.
var anyone = identity{role: Operator}

// SetTokens replaces the tokens, and ends the streams, waits and event readers of
// those that are gone. After an error the old tokens still hold.
func (s *Server) SetTokens(tokens []Token) error {
	identities, err := identify(tokens)
	if err != nil {
		return err
	}
	s.keys.reload.Lock()
	defer s.keys.reload.Unlock()
	all := teamsOf(tokens)
	if err := s.keys.replace(identities, all); err != nil {
		return err
	}
	s.backend.SetTeams(all)
	return nil
}

// ValidateTokens returns the error that New would for these tokens. No error
// repeats a secret.
func ValidateTokens(tokens []Token) error {
	_, err := identify(tokens)
	return err
}

func identify(tokens []Token) ([]identity, error) {
	if len(tokens) == 0 {
		return []identity{anyone}, nil
	}
	identities := make([]identity, len(tokens))
	seen := map[[sha256.Size]byte]identity{}
	for i, token := range tokens {
		id := identity{token.Name, token.Role, sha256.Sum256([]byte(token.Secret)), strings.Join(wire.NewScope(token.Name, token.Keys).Prefixes, prefixSeparator)}
		other, shared := seen[id.digest]
		switch {
		case token.Name == "" || len(token.Name) > wire.MaxNameBytes || !utf8.ValidString(token.Name):
			return nil, fmt.Errorf("token %d needs a name of 1 to %d bytes of UTF-8", i+1, wire.MaxNameBytes)
		case roleRanks[token.Role] == 0:
			return nil, fmt.Errorf("token %d needs a role: %s, %s or %s", i+1, Viewer, Client, Operator)
		case token.Secret == "" || strings.ContainsFunc(token.Secret, unicode.IsSpace):
			return nil, fmt.Errorf("token %q needs a secret without spaces: `lockd keygen` makes one", token.Name)
		case slices.ContainsFunc(token.Keys, func(prefix string) bool { return prefix == "" || !utf8.ValidString(prefix) }):
			return nil, fmt.Errorf("token %q has a prefix that is empty, or is not UTF-8", token.Name)
		case shared && other != id:
			return nil, fmt.Errorf("tokens %q and %q have the same secret: give each its own", other.name, id.name)
		}
		identities[i], seen[id.digest] = id, id
	}
	return identities, nil
}

// replace is called under k.reload.
func (k *keyring) replace(identities []identity, all teams.Teams) error {
	var before []*caller
	if current := k.callers.Load(); current != nil {
		before = *current
		if identities[0] == anyone && !k.open() {
			return errors.New("there are no tokens left, and a reload never opens a node to everyone: add one, or restart it")
		}
	}
	after := make([]*caller, len(identities))
	for i, id := range identities {
		if kept := slices.IndexFunc(before, func(c *caller) bool { return c.identity == id }); kept >= 0 {
			after[i] = before[kept]
			continue
		}
		after[i] = &caller{identity: id}
		if id.prefixes != "" {
			after[i].scope = wire.NewScope(id.name, strings.Split(id.prefixes, prefixSeparator))
		}
		after[i].valid, after[i].revoke = context.WithCancel(context.Background())
	}
	k.teams.Store(&all)
	k.callers.Store(&after)
	for _, c := range before {
		if !slices.Contains(after, c) {
			c.revoke()
		}
	}
	return nil
}

func (k *keyring) shareOf(c *caller) teams.Share { return k.teams.Load().Of(c.name).Share }

// open reports whether the node has no tokens.
func (k *keyring) open() bool { return (*k.callers.Load())[0].identity == anyone }

// find returns the caller that secret belongs to, or nil.
func (k *keyring) find(secret string) *caller {
	callers := *k.callers.Load()
	if callers[0].identity == anyone {
		return callers[0]
	}
	digest := sha256.Sum256([]byte(secret))
	var found *caller
	for _, c := range callers {
		if subtle.ConstantTimeCompare(digest[:], c.digest[:]) == 1 {
			found = c
		}
	}
	return found
}

// whileValid returns a context that also ends when the caller is revoked.
func (c *caller) whileValid(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(parent)
	stop := context.AfterFunc(c.valid, cancel)
	return ctx, func() { stop(); cancel() }
}
