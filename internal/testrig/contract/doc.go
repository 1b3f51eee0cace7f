// Package contract runs the scenarios in clients/contract on every client, against
// real nodes. Each client has an agent: a small program in its language that takes
// commands on stdin. clients/contract/README.md describes both.
package contract
