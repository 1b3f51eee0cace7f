// Package ordersuite tests patterns, cures and inversions with the Go client on real
// nodes. It has only tests.
package ordersuite
