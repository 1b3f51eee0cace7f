// Package clientsuite tests the Go client against real nodes. These tests are not
// in the client's module, because its users would inherit all that they import.
package clientsuite
