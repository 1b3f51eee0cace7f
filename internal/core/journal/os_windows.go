package journal

import (
	"errors"
	"os"

	"golang.org/x/sys/windows"
)

// replace renames next to path, and returns the file to append to from now on.
// Windows renames neither from nor over a file that is open.
func replace(current, next *os.File, path string) (*os.File, error) {
	if err := next.Close(); err != nil {
		return current, err
	}
	if current != nil {
		current.Close()
	}
	renamed := windows.MoveFileEx(windows.StringToUTF16Ptr(next.Name()), windows.StringToUTF16Ptr(path),
		windows.MOVEFILE_REPLACE_EXISTING|windows.MOVEFILE_WRITE_THROUGH)
	if renamed != nil && current == nil {
		return nil, renamed
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	return file, errors.Join(renamed, err)
}

// syncDirectoryOf has nothing to do: replace writes through.
func syncDirectoryOf(string) error { return nil }
