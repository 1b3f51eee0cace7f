// Package check judges a run against lockd's promises. It shares no logic with
// the server: it is given plain records of what clients saw and of who waited
// for what, and compares everything with everything, which is slow and easy to
// believe.
package check

import (
	"fmt"
	"math"
	"time"
)

// Never is the time of what did not happen.
const Never = time.Duration(math.MaxInt64)

// Rule names what a run must keep to.
type Rule string

// The six promises, and then what else a run is held to.
const (
	RuleExclusion  Rule = "exclusion"
	RuleFencing    Rule = "fencing"
	RuleOrder      Rule = "order"
	RuleSurvival   Rule = "survival"
	RuleNoPhantoms Rule = "no phantoms"
	RuleNoMisses   Rule = "no misses"

	RulePoolLimit Rule = "pool limit"
	RuleIncidents Rule = "one incident per abort"
	RuleVictims   Rule = "the right victim"
	RuleFinal     Rule = "final is right"
	RuleFamilies  Rule = "aborts reach descendants"
	RuleLeasesEnd Rule = "leases end"
	RuleAtLeast   Rule = "at least"
	RuleAtMost    Rule = "at most"
	RuleDrains    Rule = "everything drains"
	RuleBusy      Rule = "busy has a cause"
	RuleAnswers   Rule = "answers make sense"
	RuleInvariant Rule = "no panic"
)

// Violation is a broken rule, with the evidence.
type Violation struct {
	Rule     Rule
	Evidence string
}

// Broken makes the error of a broken rule.
func Broken(rule Rule, format string, args ...any) error {
	return &Violation{rule, fmt.Sprintf(format, args...)}
}

func (v *Violation) Error() string { return fmt.Sprintf("broke %q: %s", v.Rule, v.Evidence) }
