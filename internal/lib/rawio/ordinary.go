//go:build !linux || race

package rawio

import (
	"net"
	"os"
)

// Conn returns conn.
func Conn(conn net.Conn) net.Conn { return conn }

// WriteFile writes all of data to file.
func WriteFile(file *os.File, data []byte) error {
	_, err := file.Write(data)
	return err
}

// HasRoom reports false: there is no cheap way to know.
func HasRoom(net.Conn) bool { return false }
