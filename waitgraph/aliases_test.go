package waitgraph

import (
	"testing"

	"github.com/lockd/lockd/api/wire"
)

func (s *stage) alias(source, alias, name string) *stage {
	if s.actors[name] != nil {
		name = s.id(name)
	}
	from := s.source(source)
	from.Aliases = append(from.Aliases, OutsideAlias{wire.SourceAlias{Alias: alias, Name: name}, from.Serial})
	return s
}

// throughAlias has bob wait for alice's key, and alice for a row that bob has under another name.
func throughAlias() *stage {
	return newStage().hold("alice", exclusive("key")).wait("bob", exclusive("key")).
		report("far", "alice", "remote", "row").alias("near", "remote", "bob")
}

func TestAnAliasMustBeObservedAgainToo(t *testing.T) {
	w := newWatch(t, throughAlias())
	w.round("", true)
	for range 5 {
		w.round("", false, "far")
	}
	w.round("", false, "near")
	w.source("near").Aliases[0].First++ // it had a gap
	w.round("", true, "near")
	w.round("", false)
	w.round("", false, "near", "far")
	w.round("abort bob (bob alice)", true, "near", "far")
}

func TestWhatAliasesAndOwnBlockersMean(t *testing.T) {
	foreign := throughAlias()
	foreign.source("near").Owner = "another"
	for claim, test := range map[string]struct {
		*stage
		want string
	}{
		"an alias with two meanings has none":  {throughAlias().alias("other", "remote", "x"), ""},
		"nor has that of another owner":        {foreign, ""},
		"aliases form a chain":                 {newStage().report("db", "c", "a", "row").alias("db", "c", "b").alias("other", "b", "a"), "abort a finally cancel db/c (a)"},
		"a circle of them ends":                {newStage().report("db", "a", "x", "row").alias("db", "a", "b").alias("db", "b", "a"), ""},
		"a wait for oneself alone is final":    {newStage().report("db", "a", "a", "row"), "abort a finally cancel db/a (a)"},
		"one for others too may be an upgrade": {newStage().report("db", "a", "a", "row").report("db", "a", "b", "row"), ""},
	} {
		plan := Analyze(&test.Cut)
		if got := test.outcome(plan); got != test.want {
			t.Errorf("%s: got %q, want %q", claim, got, test.want)
		}
		Summarize(&test.Cut)
	}
}
