//go:build !linux

package tcpconn

import "net"

// wrapSocket returns socket, because only Linux reports with a read whether it has emptied the socket.
func wrapSocket(socket *net.TCPConn) Conn { return socket }
