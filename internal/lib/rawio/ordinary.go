//go:build !linux || race

package rawio

import "net"

// Conn returns conn.
func Conn(conn net.Conn) net.Conn { return conn }

// HasRoom reports false: there is no cheap way to know.
func HasRoom(net.Conn) bool { return false }

// KeepMonitorAwake does nothing.
func KeepMonitorAwake() {}
