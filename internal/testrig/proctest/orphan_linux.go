package proctest

import "syscall"

// DieWithParent returns attributes that keep a child from outliving this process.
func DieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
