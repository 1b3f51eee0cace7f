// Package chaos checks lockd's promises on real processes while it kills,
// freezes, restarts and partitions them.
//
// Workers lock over REST and through the Go, Python and TypeScript clients, and
// believe only what a user may: answers, and leases counted on their own clock.
// The checkers share no logic with the server:
//
//   - [CheckHistory] has Porcupine look for an order of each key's holds in which
//     none conflict, no pool is over its limit, and fences rise.
//   - [Store] is a resource that checks fences. It must lose no update, and never
//     refuse a worker whose lease is running.
//   - The workers themselves notice a session or a fence that did not survive, a
//     victim that cannot have been in a deadlock, and a wait that never ends.
//
// One test sets its cluster up by typing the commands in docs/operations.md.
//
// The tests need root on Linux, with ip, nft, nsenter and openssl. They run in
// network namespaces of their own, which vanish with them. For a longer run:
//
//	go test ./internal/testrig/chaos -run 'TestChaos$' -timeout 0 -v -chaos.for 30m
//
// The benchmarks need no root. They report the longest gap in grants that each
// failure causes, and check that busy processors alone evict nobody:
//
//	go test ./internal/testrig/chaos -run '^$' -bench Gap -benchtime 10x
//	go test ./internal/testrig/chaos -run '^$' -bench Saturation -timeout 0 -chaos.saturate 5m
package chaos
