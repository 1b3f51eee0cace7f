package api

import (
	"fmt"
	"strings"

	"github.com/lockd/lockd/internal/teams"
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

	// Keys are the prefixes of the keys that it may use and see. With none, that is all.
	Keys []string
	// Share is for the token's name. Where tokens of one name differ, the least counts.
	teams.Share
	// Victims are the other names whose sessions the name's sources may make victims.
	Victims []string
}

// String leaves the secret out, so that a token is safe to print.
func (t Token) String() string { return t.Name + " (" + string(t.Role) + ")" }

// teamsOf sums up the tokens of each name.
func teamsOf(tokens []Token) teams.Teams {
	byName := map[string]teams.Team{}
	for _, token := range tokens {
		team := byName[token.Name]
		team.Share = teams.Share{Sessions: least(team.Sessions, token.Sessions), Holds: least(team.Holds, token.Holds), TTL: least(team.TTL, token.TTL)}
		team.IsClient = team.IsClient || token.Role == Client
		team.Victims = append(team.Victims, token.Victims...)
		if token.Role == Operator && len(token.Keys) == 0 {
			team.Victims = append(team.Victims, teams.Everyone)
		}
		byName[token.Name] = team
	}
	return teams.New(byName)
}

// least returns the lower of two limits, of which 0 is none.
func least[T ~int64](a, b T) T {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}
