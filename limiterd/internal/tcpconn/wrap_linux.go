package tcpconn

import (
	"encoding/binary"
	"errors"
	"io"
	"iter"
	"net"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// queueLengthBytes is the size of the int in a TCP_CM_INQ control message.
const queueLengthBytes = 4

// waitingConn reads in a coroutine that stays inside one call of [syscall.RawConn.Read].
//
// The runtime's poller is edge-triggered, and each new call of Read discards the edge that it has recorded. A reader that
// waited at the start of a call could thus miss data that arrived since its last call. Within a call no edge is lost.
type waitingConn struct {
	Conn
	raw syscall.RawConn

	// mu serializes the uses of the coroutine, and guards buffer, the destination of the current read.
	mu       sync.Mutex
	buffer   []byte
	readNext func() (int, error, bool)
	stop     func()
}

// wrapSocket takes ownership of socket. It returns socket itself on a kernel without TCP_INQ, which Linux has had since 4.18.
func wrapSocket(socket *net.TCPConn) Conn {
	raw, err := socket.SyscallConn()
	if err != nil {
		return socket
	}
	var optionErr error
	err = raw.Control(func(descriptor uintptr) {
		optionErr = unix.SetsockoptInt(int(descriptor), unix.IPPROTO_TCP, unix.TCP_INQ, 1)
	})
	if err != nil || optionErr != nil {
		return socket
	}
	c := &waitingConn{Conn: socket, raw: raw}
	c.readNext, c.stop = iter.Pull2(c.generateReads)
	return c
}

func (c *waitingConn) Read(buffer []byte) (int, error) {
	if len(buffer) == 0 {
		return 0, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.buffer = buffer
	byteCount, err, isOpen := c.readNext()
	c.buffer = nil
	if !isOpen {
		return 0, c.wrapReadError(net.ErrClosed)
	}
	return byteCount, err
}

// Close ends a Read that is waiting. The socket's Close blocks until the coroutine has left it, so another goroutine stops that.
func (c *waitingConn) Close() error {
	go func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.stop()
	}()
	return c.Conn.Close()
}

// generateReads yields the result of one read into c.buffer each time that it is resumed.
func (c *waitingConn) generateReads(yield func(int, error) bool) {
	control := make([]byte, unix.CmsgSpace(queueLengthBytes))
	isOpen := true
	// If readOnce returns false, raw.Read waits for an edge and calls it again. Otherwise the next call of raw.Read reads
	// first. Either checks the deadline.
	readOnce := func(descriptor uintptr) (isDone bool) {
		byteCount, controlLength, _, _, err := unix.Recvmsg(int(descriptor), c.buffer, control, 0)
		switch {
		case err == unix.EAGAIN:
			return false
		case err == unix.EINTR:
		case err != nil:
			isOpen = yield(0, c.wrapReadError(os.NewSyscallError("recvmsg", err)))
		case byteCount == 0:
			isOpen = yield(0, io.EOF)
		default:
			isOpen = yield(byteCount, nil)
			return !isOpen || !isQueueEmpty(control[:controlLength])
		}
		return true
	}
	for isOpen {
		if err := c.raw.Read(readOnce); err != nil {
			isOpen = yield(0, c.wrapReadError(errors.Unwrap(err)))
		}
	}
}

// wrapReadError gives cause the form of an error of [net.TCPConn.Read].
func (c *waitingConn) wrapReadError(cause error) error {
	return &net.OpError{Op: "read", Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: cause}
}

// isQueueEmpty reads the control message of TCP_INQ. The kernel counts a FIN as one byte, so an unread EOF is not empty.
func isQueueEmpty(control []byte) bool {
	if len(control) < unix.CmsgLen(queueLengthBytes) {
		return false
	}
	header, data, _, err := unix.ParseOneSocketControlMessage(control)
	return err == nil && header.Level == unix.IPPROTO_TCP && header.Type == unix.TCP_CM_INQ && binary.NativeEndian.Uint32(data) == 0
}
