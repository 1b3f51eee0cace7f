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

	// One trip for a grant.
	{"bucket-kept-after-a-peer-asks", check.RuleExclusion, "request-ends-a-buckets-token"},
	{"bucket-asked-for-after-a-peer-asks", "", "request-overtakes-a-slow-gift"},
	{"bucket-given-while-in-use", check.RuleExclusion, "bucket-in-use-is-not-given"},
	{"every-member-is-preferred", check.RuleExclusion, ""},
	{"one-peer-gives-for-all", check.RuleExclusion, "bucket-in-use-is-not-given"},
	{"ticket-by-token-is-new", "", "waiters-by-token-keep-their-place"},
	{"waiters-share-a-turn", check.RuleOrder, ""},
	{"try-is-refused-by-a-ghost", "", "try-waits-out-a-close"},

	// Surviving.
	{"release-seen-before-the-backups", check.RuleExclusion, "release-defers-until-acknowledged"},
	{"new-view-lengthens-leases", check.RuleLeasesEnd, "elections-keep-no-lease-alive"},
	{"adopted-origin-opens-sessions", "", "expired-session-stays-gone-after-a-restart"},
	{"answer-before-the-backups", check.RuleSurvival, "voted-out-node-cannot-renew"},
	{"restart-resumes-the-view", check.RuleSurvival, "restart-never-resumes-a-view"},
	{"unreachable-is-gone", check.RuleSurvival, "unreachable-is-not-gone"},
	{"old-backup-misses-the-last-changes", check.RuleSurvival, ""},
	{"prefill-misses-new-changes", check.RuleSurvival, ""},
	{"no-grace-period", check.RuleExclusion, "lost-sessions-start-a-grace-period"},
	{"lone-fence-not-kept", check.RuleFencing, "restart-of-everything"},
	{"fences-ignore-the-ceiling", check.RuleFencing, "every-file-lost"},
	{"failed-view-evicts", "", "crash-evicts-nobody-else"},
	{"slow-heir", "", "two-slow-members"},

	// Disks.
	{"answer-before-the-write", check.RuleSurvival, "stalled-disk"},
	{"ack-before-the-write", "", "stalled-disk"},
	{"ready-before-the-write", check.RuleSurvival, ""},
	{"durable-change-not-synced", check.RuleSurvival, "long-lease-outlives-a-power-cut"},
	{"durable-answer-before-the-sync", check.RuleSurvival, "slow-sync-delays-only-durable-sessions"},
	{"fill-not-synced", check.RuleSurvival, ""},
	{"first-copy-is-adopted", check.RuleSurvival, "longest-copy-is-adopted"},
	{"unsynced-file-is-trusted", check.RuleExclusion, ""},
	{"copied-file-is-trusted", "", "restored-cluster-waits"},
	{"short-sessions-outlive-a-power-cut", check.RuleAnswers, ""},
	{"restored-sessions-go-on", check.RuleExclusion, "restored-cluster-waits"},

	// At least, and at most.
	{"release-forgets-at-least", check.RuleAtLeast, "key-lingers-however-it-is-given-up"},
	{"downgrade-forgets-at-least", "", "key-lingers-however-it-is-given-up"},
	{"close-forgets-at-least", check.RuleAtLeast, "key-lingers-however-it-is-given-up"},
	{"victim-forgets-at-least", "", "lingering-key-is-in-no-deadlock"},
	{"lingering-hold-not-journalled", "", "at-least-outlives-every-node"},
	{"key-lingers-for-ever", "", "key-lingers-however-it-is-given-up"},
	{"lease-promised-past-at-most", check.RuleAtMost, "at-most-ends-a-live-session"},
	{"session-outlives-at-most", check.RuleAtMost, "at-most-ends-a-live-session"},
	{"at-most-starts-again", "", "at-most-outlives-its-home"},
	{"at-most-trusts-the-new-clock", check.RuleSurvival, ""},

	// Detecting.
	{"try-counts-as-a-wait", check.RuleNoPhantoms, ""},
	{"abort-hits-any-wait", check.RuleNoPhantoms, "late-abort-misses-the-next-wait"},
	{"sources-believed-at-once", check.RuleNoPhantoms, "stale-report"},
	{"after-ignored", "", "repeated-report"},
	{"quick-copy-counts", "", "repeated-report-without-a-number"},
	{"holders-for-peers-not-reported", check.RuleNoMisses, "priority-beats-age"},
	{"oldest-is-the-victim", check.RuleNoMisses, "retried-victim-keeps-its-age"},
	{"victim-stays-in-the-graph", check.RuleNoMisses, ""},
	{"move-of-a-blocked-request", "", "no-move-while-a-hold-blocks"},
	{"only-holders-trigger-a-round", "", "returning-poll-closes-a-cycle"},
	{"tangle-not-looked-at-again", "", "no-move-while-a-hold-blocks"},
	{"round-before-the-last-is-done", "", "one-round-at-a-time"},
	{"receipts-forgotten", check.RuleIncidents, "detector-dies-after-its-order"},
	{"source-told-before-the-abort", check.RuleAnswers, ""},
	{"every-verdict-is-an-incident", check.RuleIncidents, "detector-dies-before-its-order"},

	// Families.
	{"siblings-borrow-together", check.RuleExclusion, "siblings-exclude-each-other"},
	{"shared-hold-lends-exclusive", check.RuleExclusion, "stronger-loan-asks-the-peers"},
	{"siblings-share-one-permit", check.RulePoolLimit, "permit-is-lent-once"},
	{"loan-outlives-the-lender", "", "sibling-takes-the-loan-meanwhile"},
	{"borrower-ignores-durable-ghosts", "", "loan-waits-for-a-durable-release"},
	{"waiting-child-not-reconsidered", "", "waiting-child-borrows-at-once"},
	{"uncle-not-reconsidered", "", "grandchilds-permit-frees-a-loan"},
	{"fences-fall", check.RuleFencing, "fences-never-fall"},
	{"lender-keeps-its-fence", check.RuleFencing, "fences-never-fall"},
	{"borrowers-keep-their-fence", "", "loan-is-not-below-its-lenders-grant"},
	{"raised-fence-not-journalled", "", "raised-fence-survives-a-crash"},
	{"forwarded-again-is-already-held", check.RuleAnswers, ""},
	{"restored-child-is-a-root", check.RuleNoMisses, "family-survives-a-crash"},
	{"aborted-session-gets-a-child", check.RuleFamilies, "abort-reaches-descendants"},
	{"descendants-outlive-an-abort", check.RuleFamilies, "abort-reaches-descendants"},

	// The deadlocks of families and calls.
	{"parents-wait-for-nobody", check.RuleNoMisses, "helpers-in-opposite-orders"},
	{"ancestors-not-reported", check.RuleNoMisses, "callees-helper-needs-the-callers-key"},
	{"ancestor-counts-as-a-blocker", check.RuleNoPhantoms, ""},
	{"victim-frees-nothing", check.RuleVictims, "borrower-frees-nothing"},
	{"borrower-confirmed-before-its-lender", "", "lender-is-confirmed-late"},
	{"outermost-is-the-victim", check.RuleVictims, ""},
	{"victims-descendants-stay-in-the-graph", check.RuleNoMisses, ""},
	{"pools-other-holders-not-cited", "", "verdict-rests-on-a-pools-other-holders"},
	{"every-deadlock-is-final", check.RuleFinal, "services-in-opposite-orders"},
	{"uncertain-wait-costs-a-victim", check.RuleNoPhantoms, "await-makes-a-suspicion-certain"},
	{"declared-wait-believed-at-once", check.RuleNoPhantoms, "call-given-up-in-silence"},
	{"await-outlives-its-caller", "", "late-abort-misses-a-dropped-call"},
	{"abort-ignores-the-waits-below", check.RuleNoPhantoms, "late-abort-misses-the-next-helper"},
	{"empty-handed-child-triggers-no-round", "", "callee-arrives-last"},
	{"declared-wait-triggers-no-round", "", "call-needs-its-callers-key"},

	// Database connections.
	{"checkout-believed-at-once", "", "connection-given-back-in-silence"},
	{"connection-pool-is-never-full", check.RuleNoMisses, "each-wants-a-second-connection"},
	{"connection-stands-for-itself", "", "second-connection-waits-for-the-first"},
}

// plantedElsewhere are the anchors that the chaos test and the benchmarks use, and one
// that needs a lost answer at an instant that only lockmgr's own tests arrange.
var plantedElsewhere = []string{"replies-not-deferred", "backup-keeps-nothing", "no-round-begins", "no-trigger-is-sent", "copy-of-a-poll-affirms"}
