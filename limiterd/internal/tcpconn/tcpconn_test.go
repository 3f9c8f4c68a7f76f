package tcpconn

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

// stallTimeout turns a lost wakeup into a failure.
const stallTimeout = time.Minute

// connect returns the two ends of a connection. The server's is wrapped.
func connect(t *testing.T) (client *net.TCPConn, server Conn) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	dialed, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	accepted, err := WrapListener(listener).Accept()
	if err != nil {
		t.Fatal(err)
	}
	for _, conn := range []net.Conn{dialed, accepted} {
		t.Cleanup(func() { conn.Close() })
		if err := conn.SetDeadline(time.Now().Add(stallTimeout)); err != nil {
			t.Fatal(err)
		}
	}
	return dialed.(*net.TCPConn), accepted.(Conn)
}

// transferText also leaves server with an empty socket, so that its next Read waits first.
func transferText(t *testing.T, client, server net.Conn, text string) {
	t.Helper()
	if _, err := io.WriteString(client, text); err != nil {
		t.Fatal(err)
	}
	buffer := make([]byte, 2*len(text))
	byteCount, err := io.ReadAtLeast(server, buffer, len(text))
	if actual := string(buffer[:byteCount]); actual != text || err != nil {
		t.Fatalf("read %q with error %v, expected %q", actual, err, text)
	}
}

func TestRead_DataThatArrivesBetweenReadsIsNotMissed(t *testing.T) {
	client, server := connect(t)
	// On loopback the data arrives within Write, and the poller may record it before the next Read begins.
	for range 20_000 {
		transferText(t, client, server, "request")
	}
}

func TestRead_EchoesPipelinedStream(t *testing.T) {
	client, server := connect(t)
	random := rand.NewChaCha8([32]byte{})
	expected := make([]byte, 4<<20)
	if _, err := io.ReadFull(random, expected); err != nil {
		t.Fatal(err)
	}
	var group errgroup.Group
	group.Go(func() error {
		for rest := expected; len(rest) > 0; {
			written, err := client.Write(rest[:min(len(rest), 1+int(random.Uint64()%3000))])
			if err != nil {
				return err
			}
			rest = rest[written:]
		}
		return client.CloseWrite()
	})
	group.Go(func() error {
		_, err := io.CopyBuffer(server, server, make([]byte, 1000))
		return errors.Join(err, server.CloseWrite())
	})
	actual, err := io.ReadAll(client)
	if err := errors.Join(err, group.Wait()); err != nil || !bytes.Equal(actual, expected) {
		t.Errorf("echoed %d bytes with error %v, expected the same %d bytes", len(actual), err, len(expected))
	}
}

func TestRead_ReturnsEOFThatArrivedWithData(t *testing.T) {
	client, server := connect(t)
	transferText(t, client, server, "first")
	if _, err := io.WriteString(client, "last"); err != nil {
		t.Fatal(err)
	}
	if err := client.CloseWrite(); err != nil {
		t.Fatal(err)
	}
	if actual, err := io.ReadAll(server); string(actual) != "last" || err != nil {
		t.Errorf("read %q with error %v, expected \"last\" and EOF", actual, err)
	}
}

func TestRead_ExpiredDeadlineLosesNoData(t *testing.T) {
	client, server := connect(t)
	transferText(t, client, server, "first")
	if _, err := io.WriteString(client, "ab"); err != nil {
		t.Fatal(err)
	}
	buffer := make([]byte, 1)
	for _, expected := range []byte("ab") { // the previous read left the socket empty, and then not empty
		_ = server.SetReadDeadline(time.Unix(1, 0))
		_, err := server.Read(buffer)
		if netErr, ok := errors.AsType[net.Error](err); !ok || !netErr.Timeout() || !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("error = %v, expected a timeout", err)
		}
		_ = server.SetReadDeadline(time.Now().Add(stallTimeout))
		if _, err := server.Read(buffer); err != nil || buffer[0] != expected {
			t.Fatalf("read %q with error %v, expected %q", buffer, err, expected)
		}
	}
}

func TestRead_ReportsReset(t *testing.T) {
	client, server := connect(t)
	transferText(t, client, server, "first")
	if err := errors.Join(client.SetLinger(0), client.Close()); err != nil {
		t.Fatal(err)
	}
	_, err := server.Read(make([]byte, 1))
	if opErr, ok := errors.AsType[*net.OpError](err); !ok || opErr.Op != "read" || !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("error = %v, expected a read error with ECONNRESET", err)
	}
}

func TestClose_EndsConcurrentAndLaterReads(t *testing.T) {
	for i := range 200 {
		client, server := connect(t)
		if i%2 == 0 {
			transferText(t, client, server, "first")
		}
		var reader errgroup.Group
		readByte := func() error {
			_, err := server.Read(make([]byte, 1))
			return err
		}
		reader.Go(readByte)
		if err := server.Close(); err != nil {
			t.Fatal(err)
		}
		for _, err := range []error{reader.Wait(), readByte(), server.Close()} {
			if !errors.Is(err, net.ErrClosed) {
				t.Fatalf("error = %v, expected net.ErrClosed", err)
			}
		}
		if _, err := client.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Fatalf("the client's error = %v, expected EOF", err)
		}
		client.Close()
	}
}
