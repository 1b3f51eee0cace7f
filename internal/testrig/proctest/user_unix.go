//go:build unix

package proctest

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"syscall"
)

// DropRoot makes the commands run as nobody, and gives that user dir, if this
// process is root's. PostgreSQL refuses to run as root.
func DropRoot(dir string, commands ...*exec.Cmd) error {
	if os.Geteuid() != 0 {
		return nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return err
	}
	uid, errUser := strconv.Atoi(nobody.Uid)
	gid, errGroup := strconv.Atoi(nobody.Gid)
	if err := errors.Join(errUser, errGroup); err != nil {
		return err
	}
	for _, cmd := range commands {
		cmd.SysProcAttr = cmp.Or(DieWithParent(), new(syscall.SysProcAttr))
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	}
	return os.Chown(dir, uid, gid)
}
