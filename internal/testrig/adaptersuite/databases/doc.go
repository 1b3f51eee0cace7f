// Package databases tests lockdpgx and lockdsql against real nodes, watchers and
// database servers.
package databases
