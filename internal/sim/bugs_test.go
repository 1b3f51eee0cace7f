package sim

import "github.com/lockd/lockd/internal/sim/check"

// bug is a mistake that someone could make. An anchor with its name marks the
// place in the source, and says what goes wrong there; see package plant.
type bug struct {
	name     string
	rule     check.Rule // that some seed must break, unless empty
	scenario string     // that must fail, unless empty
}

var bugs = []bug{
	// Granting.
	{"token-kept-after-a-peer-asks", check.RuleExclusion, "writer-is-not-starved"},
	{"reply-not-voided", check.RuleExclusion, "returning-poll-voids-a-reply"},
	{"voided-reply-not-asked-for", check.RuleDrains, "voided-reply-is-asked-for-again"},
	{"reply-ignores-an-earlier-request", check.RuleExclusion, "reply-is-decided-when-sent"},
	{"front-is-one-fixed-place", check.RuleDrains, "move-passes-an-upgrade"},
	{"try-waits-at-home", "", "try-fails-at-home"},
	{"every-request-is-an-upgrade", check.RuleOrder, "places-survive-a-view-change"},
	{"peers-permits-not-counted", check.RulePoolLimit, "pool-keeps-to-its-limit"},
	{"seq-ignored", check.RuleAnswers, "replayed-release-is-stale"},
	{"expired-session-opens-again", "", "expired-session-stays-gone"},

	// Surviving.
	{"release-seen-before-the-backups", check.RuleExclusion, "release-defers-until-acknowledged"},
	{"new-view-lengthens-leases", check.RuleLeasesEnd, "elections-keep-no-lease-alive"},

	// Detecting.
	{"try-counts-as-a-wait", check.RuleNoPhantoms, ""},
	{"abort-hits-any-wait", check.RuleNoPhantoms, "late-abort-misses-the-next-wait"},
	{"sources-believed-at-once", check.RuleNoPhantoms, "stale-report"},
	{"holders-for-peers-not-reported", check.RuleNoMisses, "priority-beats-age"},
	{"oldest-is-the-victim", check.RuleNoMisses, "retried-victim-keeps-its-age"},
	{"victim-stays-in-the-graph", check.RuleNoMisses, ""},
	{"move-of-a-blocked-request", "", "no-move-while-a-hold-blocks"},
	{"only-holders-trigger-a-round", "", "returning-poll-closes-a-cycle"},
}

// plantedElsewhere are the anchors that the chaos test and the benchmarks use.
var plantedElsewhere = []string{"replies-not-deferred"}

// unanchored are the bugs that have no anchor, and are skipped. Above each is the
// mistake, in which SAME is the right text and BUG is true while the bug is on.
var unanchored = []bug{
	// internal/core/route.go: "|| e.anyHome &&" becomes "|| (e.anyHome || BUG) &&"
	{"adopted-origin-opens-sessions", "", "expired-session-stays-gone-after-a-restart"},
	// internal/core/outbox.go: "if len(o.acked) > 0 {" becomes "if len(o.acked) > 0 && !(BUG && record.Empty() && len(o.batches) == 1) {"
	{"renewal-not-acknowledged", check.RuleSurvival, "voted-out-node-cannot-renew"},
	// internal/core/outbox.go: "o.sealed, o.lastMark = len(o.answers), mark" becomes "SAME\nif BUG { n.release(o.lastBatch) }"
	{"answer-before-the-backups", check.RuleSurvival, "voted-out-node-cannot-use-its-token"},
	// internal/sim/process.go: "store := new(journal.Store)" becomes "if BUG { p.boot = uint64(m.id) << 40 }\nSAME"
	{"restart-resumes-the-view", check.RuleSurvival, "restart-never-resumes-a-view"},
	// internal/core/draft.go: "if !gone {" becomes "if !gone && !BUG {"
	{"unreachable-is-gone", check.RuleSurvival, "unreachable-is-not-gone"},
	// internal/core/outbox.go: "changes = append(changes, b.changes...)" becomes "if !BUG { SAME }"
	{"old-backup-misses-the-last-changes", check.RuleSurvival, ""},
	// internal/core/bounds.go: "if n.config.Grace > 0 {" becomes "if n.config.Grace > 0 && !BUG {"
	{"no-grace-period", check.RuleExclusion, "lost-sessions-start-a-grace-period"},
	// internal/core/journal/copy.go: "c.fence = max(c.fence, record.Fence)" becomes "if !BUG { SAME }"
	{"lone-fence-not-kept", check.RuleFencing, "restart-of-everything"},
	// internal/core/ledger/state.go: "c.Floor = max(c.Floor, c.Ceiling)" becomes "if !BUG { SAME }"
	{"fences-ignore-the-ceiling", check.RuleFencing, "every-file-lost"},
	// internal/core/draft.go: "&& !n.whole(n.config.Latest())" becomes "SAME && !BUG"
	{"failed-view-evicts", "", "crash-evicts-nobody-else"},
	// internal/core/planner.go: "!slices.Contains(slow, id)" becomes "(SAME || BUG)"
	{"slow-heir", "", "two-slow-members"},
	// internal/sim/process.go: "out.Proposals = nil" becomes "if BUG { unapplied = nil } else { SAME }"
	{"proposal-before-its-records", "", "full-disk-activates-no-view"},
	// internal/core/cut.go: "report := done.State" becomes "SAME\nif BUG { report = n.recordState(done.ID) }"
	{"state-recorded-at-the-last-marker", check.RuleNoPhantoms, ""},
	// internal/core/detector.go: "!plan.Tangled" becomes "SAME || BUG"
	{"tangle-not-looked-at-again", "", "no-move-while-a-hold-blocks"},
	// internal/core/detector.go: "r.proposal == 0 && r.orders == nil" becomes "(SAME || BUG && n.now.Sub(d.lastRound) > n.Timing.Round)"
	{"round-before-the-last-is-done", "", "one-round-at-a-time"},
	// internal/core/orders.go: "own.HasReceipt(number)" becomes "SAME && !BUG"
	{"receipts-forgotten", check.RuleIncidents, "detector-dies-after-its-order"},
	// internal/core/sources.go: "fate == cancelled" becomes "SAME || BUG && fate == doomed"
	{"source-told-before-the-abort", check.RuleAnswers, ""},
	// internal/core/ledger/state.go: "; !done {" becomes "; !done && !BUG {"
	{"every-verdict-is-an-incident", check.RuleIncidents, "detector-dies-before-its-order"},

	// For plantedElsewhere. The chaos test skips the first.
	{name: "backup-keeps-nothing"}, // a backup acknowledges a record, and does not keep it
	{name: "no-round-begins"},      // bench: the detector is never idle
	{name: "no-trigger-is-sent"},   // bench: no node tells the detector of a wait
}
