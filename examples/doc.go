// Package examples holds programs in other languages that use the REST API, and
// the tests that run them against real nodes. It has nothing to import.
package examples
