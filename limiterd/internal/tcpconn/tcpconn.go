// Package tcpconn saves a server one of the three system calls of a request.
//
// [net.TCPConn.Read] always reads first, and waits only after EAGAIN. After a response, the next request has rarely
// arrived, so that read nearly always fails. On Linux, a wrapped connection waits first if its last read left the socket
// empty.
package tcpconn

import (
	"net"
	"syscall"
)

// Conn is a TCP connection. Read it only through its Read method, and close it only through its Close method.
type Conn interface {
	net.Conn
	syscall.Conn
	CloseWrite() error
}

// WrapListener returns a listener whose TCP connections are of type [Conn].
func WrapListener(listener net.Listener) net.Listener { return wrappingListener{listener} }

type wrappingListener struct{ net.Listener }

func (l wrappingListener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if socket, isTCP := accepted.(*net.TCPConn); isTCP {
		return wrapSocket(socket), nil
	}
	return accepted, err
}
