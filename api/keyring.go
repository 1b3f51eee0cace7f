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
)

// keyring holds the tokens that are in force.
type keyring struct {
	reload  sync.Mutex
	callers atomic.Pointer[[]*caller]
}

// caller is whoever presented one token.
type caller struct {
	identity
	// valid ends when the token is revoked or changes its name or role.
	valid  context.Context
	revoke context.CancelFunc
}

// identity is all that is kept of a token. Digests are compared, not secrets,
// so that the time it takes does not even tell a secret's length.
type identity struct {
	name   string
	role   Role
	digest [sha256.Size]byte
}

// anyone is every caller of an open node. It lasts until the node gets tokens.
var anyone = identity{role: Operator}

// SetTokens replaces the tokens, and ends the streams and event readers of
// those that are gone. After an error the old tokens still hold.
func (s *Server) SetTokens(tokens []Token) error {
	identities, err := identify(tokens)
	if err != nil {
		return err
	}
	return s.keys.replace(identities)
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
		id := identity{token.Name, token.Role, sha256.Sum256([]byte(token.Secret))}
		other, shared := seen[id.digest]
		switch {
		case token.Name == "" || len(token.Name) > wire.MaxNameBytes || !utf8.ValidString(token.Name):
			return nil, fmt.Errorf("token %d needs a name of 1 to %d bytes of UTF-8", i+1, wire.MaxNameBytes)
		case roleRanks[token.Role] == 0:
			return nil, fmt.Errorf("token %d needs a role: %s, %s or %s", i+1, Viewer, Client, Operator)
		case token.Secret == "" || strings.ContainsFunc(token.Secret, unicode.IsSpace):
			return nil, fmt.Errorf("token %q needs a secret without spaces: `lockd keygen` makes one", token.Name)
		case shared && other != id:
			return nil, fmt.Errorf("tokens %q and %q have the same secret: give each its own", other.name, id.name)
		}
		identities[i], seen[id.digest] = id, id
	}
	return identities, nil
}

func (k *keyring) replace(identities []identity) error {
	k.reload.Lock()
	defer k.reload.Unlock()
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
		after[i].valid, after[i].revoke = context.WithCancel(context.Background())
	}
	k.callers.Store(&after)
	for _, c := range before {
		if !slices.Contains(after, c) {
			c.revoke()
		}
	}
	return nil
}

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
