package proctest

import "errors"

// Freeze fails: Windows has no SIGSTOP.
func Freeze(...*Node) error { return errors.ErrUnsupported }

// Thaw fails, as Freeze does.
func Thaw(...*Node) error { return errors.ErrUnsupported }
