// Package testenv has what the tests of many packages, and the benchmarks, need
// of the machine: programs, ports, certificates and patience.
//
// On a developer's machine a test that lacks something is skipped with the
// reason. Where CI=true it fails, so that a check cannot drop out of CI unnoticed.
package testenv
