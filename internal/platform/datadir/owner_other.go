//go:build !unix

package datadir

// CheckOwner has nothing to check where new files inherit their directory's access.
func CheckOwner(string) error { return nil }
