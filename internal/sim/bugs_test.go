package sim

import "github.com/lockd/lockd/internal/sim/check"

// bug is a mistake that someone could make. It replaces some text of a file. In
// becomes, SAME stands for that text, and BUG is true while the bug is on.
type bug struct {
	name              string
	file, at, becomes string
	rule              check.Rule // that some seed must break, unless empty
	scenario          string     // that must fail, unless empty
}

var bugs = []bug{
	// Granting.
	{"token-kept-after-a-peer-asks", "lockmgr/protocol.go", "m.yieldToken(k, c.Mode)", "if !BUG { SAME }",
		check.RuleExclusion, "writer-is-not-starved"},
	{"reply-not-voided", "lockmgr/protocol.go", "if k.queue == nil ||", "SAME BUG ||",
		check.RuleExclusion, "returning-poll-voids-a-reply"},
	{"voided-reply-not-asked-for", "lockmgr/protocol.go", "m.send(sender, r.message())", "if !BUG { SAME }",
		check.RuleDrains, "voided-reply-is-asked-for-again"},
	{"reply-decided-at-the-release", "lockmgr/ghost.go", "k := lifted.key",
		"SAME\nfor r := range m.guests.all() { if BUG && r.lot != nil && !r.pooled && len(r.claims) == 1 && r.claims[0].key == k { m.Effects.Send(r.from, Message{Kind: Reply, ID: r.id}); m.forget(r) } }",
		check.RuleExclusion, "reply-is-decided-when-sent"},
	{"front-is-one-fixed-place", "lockmgr/protocol.go", "return wire.Ticket{Time: -m.tick()", "if BUG { return wire.Ticket{Time: -1, Node: m.Self} }; SAME",
		check.RuleDrains, "move-passes-an-upgrade"},
	{"try-waits-at-home", "lockmgr/acquire.go", "if (r.try || m.mayCloseCycle(r)) && m.obstructed(r) {", "if BUG && r.try && m.obstructed(r) { r.try, p.deadline = false, Never }\nSAME",
		"", "try-fails-at-home"},
	{"every-request-is-an-upgrade", "lockmgr/acquire.go", "case m.isUpgrade(r):", "case m.isUpgrade(r) || BUG:",
		check.RuleOrder, "places-survive-a-view-change"},
	{"peers-permits-not-counted", "lockmgr/queue.go", "total += uint64(held)", "if !BUG { SAME }",
		check.RulePoolLimit, "pool-keeps-to-its-limit"},
	{"seq-ignored", "lockmgr/call.go", "call.Seq < s.seq", "SAME && !BUG",
		check.RuleAnswers, "replayed-release-is-stale"},
	{"expired-session-opens-again", "lockmgr/call.go", "m.expired.has(call.Session)", "SAME && !BUG",
		"", "expired-session-stays-gone"},

	// Surviving.
	{"adopted-origin-opens-sessions", "internal/core/route.go", "|| e.anyHome &&", "|| (e.anyHome || BUG) &&",
		"", "expired-session-stays-gone-after-a-restart"},
	{"renewal-not-acknowledged", "internal/core/outbox.go", "if len(o.acked) > 0 {", "if len(o.acked) > 0 && !(BUG && record.Empty() && len(o.batches) == 1) {",
		check.RuleSurvival, "voted-out-node-cannot-renew"},
	{"answer-before-the-backups", "internal/core/outbox.go", "o.sealed, o.lastMark = len(o.answers), mark", "SAME\nif BUG { n.release(o.lastBatch) }",
		check.RuleSurvival, "voted-out-node-cannot-use-its-token"},
	{"release-seen-before-the-backups", "lockmgr/queue.go", "k.hauntedAgainst(mode)", "SAME && !BUG",
		check.RuleExclusion, "release-defers-until-acknowledged"},
	{"restart-resumes-the-view", "internal/sim/process.go", "store := new(journal.Store)", "if BUG { p.boot = uint64(m.id) << 40 }\nSAME",
		check.RuleSurvival, "restart-never-resumes-a-view"},
	{"unreachable-is-gone", "internal/core/draft.go", "if !gone {", "if !gone && !BUG {",
		check.RuleSurvival, "unreachable-is-not-gone"},
	{"old-backup-misses-the-last-changes", "internal/core/outbox.go", "changes = append(changes, b.changes...)", "if !BUG { SAME }",
		check.RuleSurvival, ""},
	{"no-grace-period", "internal/core/bounds.go", "if n.config.Grace > 0 {", "if n.config.Grace > 0 && !BUG {",
		check.RuleExclusion, "lost-sessions-start-a-grace-period"},
	{"lone-fence-not-kept", "internal/core/journal/copy.go", "c.fence = max(c.fence, record.Fence)", "if !BUG { SAME }",
		check.RuleFencing, "restart-of-everything"},
	{"fences-ignore-the-ceiling", "internal/core/ledger/state.go", "c.Floor = max(c.Floor, c.Ceiling)", "if !BUG { SAME }",
		check.RuleFencing, "every-file-lost"},
	{"new-view-restarts-leases", "lockmgr/lease.go", "s.expires = s.expires.Add(by)", "SAME\nif BUG { s.expires = m.now.Add(s.TTL) }",
		check.RuleLeasesEnd, "elections-keep-no-lease-alive"},
	{"failed-view-evicts", "internal/core/draft.go", "&& !n.whole(n.config.Latest())", "SAME && !BUG",
		"", "crash-evicts-nobody-else"},
	{"slow-heir", "internal/core/planner.go", "!slices.Contains(slow, id)", "(SAME || BUG)",
		"", "two-slow-members"},
	{"proposal-before-its-records", "internal/sim/process.go", "out.Proposals = nil", "if BUG { unapplied = nil } else { SAME }",
		"", "full-disk-activates-no-view"},

	// Detecting.
	{"try-counts-as-a-wait", "lockmgr/report.go", "if r.try {", "if r.try && !BUG {",
		check.RuleNoPhantoms, ""},
	{"state-recorded-at-the-last-marker", "internal/core/cut.go", "report := done.State", "SAME\nif BUG { report = n.recordState(done.ID) }",
		check.RuleNoPhantoms, ""},
	{"abort-hits-any-wait", "lockmgr/protocol.go", "s.request.waitID == waitID", "(SAME || BUG)",
		check.RuleNoPhantoms, "late-abort-misses-the-next-wait"},
	{"sources-believed-at-once", "waitgraph/detector.go", "r.plan(d.suspicions.review)", "if BUG { return Analyze(cut) }\nSAME",
		check.RuleNoPhantoms, "stale-report"},
	{"holders-for-peers-not-reported", "lockmgr/report.go", "for r := range m.guests.all() {", "SAME\nif BUG { break }",
		check.RuleNoMisses, "priority-beats-age"},
	{"oldest-is-the-victim", "lockmgr/report.go", "return waitgraph.Party{", "if BUG { return waitgraph.Party{Session: s.id, Name: s.Name, Priority: s.Priority, StartedAt: -s.StartedAt} }; SAME",
		check.RuleNoMisses, "retried-victim-keeps-its-age"},
	{"victim-stays-in-the-graph", "waitgraph/victim.go", "if n.party(c.member).ended |=", "if BUG { s.keep(c) }\nSAME",
		check.RuleNoMisses, ""},
	{"move-of-a-blocked-request", "waitgraph/move.go", "p.heldUp ||", "p.heldUp && !BUG ||",
		"", "no-move-while-a-hold-blocks"},
	{"tangle-not-looked-at-again", "internal/core/detector.go", "!plan.Tangled", "SAME || BUG",
		"", "no-move-while-a-hold-blocks"},
	{"only-holders-trigger-a-round", "lockmgr/queue.go", "r.ticket.Before(m.latestHolding)", "SAME && !BUG",
		"", "returning-poll-closes-a-cycle"},
	{"round-before-the-last-is-done", "internal/core/detector.go", "r.proposal == 0 && r.orders == nil", "(SAME || BUG && n.now.Sub(d.lastRound) > n.Timing.Round)",
		"", "one-round-at-a-time"},
	{"receipts-forgotten", "internal/core/orders.go", "own.HasReceipt(number)", "SAME && !BUG",
		check.RuleIncidents, "detector-dies-after-its-order"},
	{"source-told-before-the-abort", "internal/core/sources.go", "fate == cancelled", "SAME || BUG && fate == doomed",
		check.RuleAnswers, ""},
	{"every-verdict-is-an-incident", "internal/core/ledger/state.go", "; !done {", "; !done && !BUG {",
		check.RuleIncidents, "detector-dies-before-its-order"},
}
