package sim

import (
	"slices"
	"strings"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/sim/check"
	"github.com/lockd/lockd/waitgraph"
)

// siteOf makes up the site of an acquire from its keys, so that a hold shows whether it
// still has its own.
func siteOf(claims []wire.Claim) string {
	keys := make([]string, len(claims))
	for i, claim := range claims {
		keys[i] = claim.Key
	}
	return strings.Join(keys, "\n")
}

// checkSites finds a hold whose site was lost or mixed up, as by a failover.
func checkSites(cut *waitgraph.Cut) error {
	for _, report := range cut.Reports {
		for _, h := range report.Holdings {
			if !slices.Contains(strings.Split(h.Hold.Site, "\n"), h.Hold.Key) {
				return check.Broken(check.RuleAnswers, "%s holds %s with the site %q", h.Party.Name, h.Hold.Key, h.Hold.Site)
			}
		}
	}
	return nil
}
