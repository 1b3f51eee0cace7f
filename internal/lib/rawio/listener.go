package rawio

import "net"

// Listener returns a listener whose connections have been through Conn.
func Listener(l net.Listener) net.Listener { return listener{l} }

type listener struct{ net.Listener }

func (l listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return Conn(conn), err
}
