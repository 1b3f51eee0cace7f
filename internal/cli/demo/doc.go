// Package demo is `lockd demo`: three real nodes in one process, and a small
// bank whose workers really deadlock on them, through the Go client.
//
// Payments lock a customer and then a shop, and refunds do the reverse. Nothing
// but lockd's locks protects the balances, so the closing count of the money is
// a check of exclusion, and of a victim's chance to undo its half-done work.
//
// Two web services, for cards and loans, also deadlock, by calling each other over
// HTTP while each holds a record of its own.
package demo
