// Package daemon assembles one whole node: the lock server, its alerts and
// metrics, and the HTTP API in front of them.
package daemon
