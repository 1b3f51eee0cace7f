//go:build !linux && !darwin

package journalfile

import (
	"os"

	"github.com/lockd/lockd/internal/core/journal"
)

// examine cannot tell a crash of the process from one of the machine here, so a
// journal is whole only after a clean stop. Nor can it tell a file from its copy.
func examine(*os.File) (journal.Found, error) { return journal.Found{}, nil }
