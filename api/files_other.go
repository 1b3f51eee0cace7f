//go:build !unix

package api

import "math"

func openFileLimit() uint64 { return math.MaxUint64 }
