package api

import (
	"fmt"
	"strings"
)

// Role is what a token may do. Each role may do all that the one before may.
type Role string

// The roles.
const (
	// Viewer reads.
	Viewer Role = "viewer"
	// Client also locks, with the sessions that its name opened, and reports
	// waits outside lockd.
	Client Role = "client"
	// Operator also touches any session, aborts, and changes the cluster.
	Operator Role = "operator"
)

var roleRanks = map[Role]int{Viewer: 1, Client: 2, Operator: 3}

// ParseRole reads a role's name, in any letter case.
func ParseRole(text string) (Role, error) {
	role := Role(strings.ToLower(strings.TrimSpace(text)))
	if roleRanks[role] == 0 {
		// The text is left out: in a line with its fields mixed up, it is the secret.
		return "", fmt.Errorf("the role must be %s, %s or %s", Viewer, Client, Operator)
	}
	return role, nil
}

// Token lets whoever knows its secret use the API. Tokens that share a name
// share their sessions, which is how a secret is rotated.
type Token struct {
	Name   string
	Role   Role
	Secret string
}

// String leaves the secret out, so that a token is safe to print.
func (t Token) String() string { return t.Name + " (" + string(t.Role) + ")" }
