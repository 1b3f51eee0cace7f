// Package lib holds small packages that know nothing of lockd.
//
// The client links some of them, so they are a module of their own, which needs
// only Go 1.23 and its standard library. It is not meant for importing.
package lib
