// Package pythonsuite runs those of the Python client's tests that need databases.
// clients/python/check.sh runs the others.
package pythonsuite
