// Package proctest runs real lockd processes, so that tests and benchmarks can
// kill, freeze and restart them. A [Site] has servers on which to type the commands
// in docs/operations.md. Only [Binary], [Start] and [NewSite] need a test.
//
// Its own tests are the failures that docs/guarantees.md lists, one at a time.
// Package chaos mixes them.
package proctest
