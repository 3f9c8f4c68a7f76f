package protocol

import (
	"context"
	"encoding/json"
	jsonv2 "encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/coder/websocket"
)

const (
	// KeepaliveInterval is the maximum time between two messages of a server. Workers send one every second.
	KeepaliveInterval = 5 * time.Second
	// ReadIdleTimeout is how long either end waits for the next byte. It tolerates two late keepalives.
	ReadIdleTimeout = 3 * KeepaliveInterval
	// writeTimeout lets a rule set of 100 MiB cross a link of 7 Mbit/s.
	writeTimeout = 2 * time.Minute

	// MaxWorkerMessageBytes holds the largest report and the largest status report together. A report that
	// exceeded it would be retransmitted indefinitely.
	MaxWorkerMessageBytes = 32 << 20
	// maxServerMessageBytes holds the largest rule set that a server accepts.
	maxServerMessageBytes = 1 << 30
)

// Conn is either end of a worker's websocket. One goroutine may read while others write.
type Conn struct {
	socket    *websocket.Conn
	idleTimer *time.Timer
}

func newConn(socket *websocket.Conn, maxBytes int64) *Conn {
	socket.SetReadLimit(maxBytes)
	c := &Conn{socket: socket}
	c.idleTimer = time.AfterFunc(ReadIdleTimeout, c.Close)
	c.idleTimer.Stop()
	return c
}

// Accept upgrades a worker's request. If it fails, it has written the response.
func Accept(w http.ResponseWriter, r *http.Request) (*Conn, error) {
	offered := strings.Join(r.Header.Values("Sec-WebSocket-Protocol"), ",")
	if !slices.Contains(strings.Split(strings.ReplaceAll(offered, " ", ""), ","), Subprotocol) {
		message := "this server requires the websocket subprotocol " + Subprotocol + ": run a worker of the same release"
		http.Error(w, message, http.StatusBadRequest)
		return nil, errors.New(message)
	}
	socket, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{Subprotocol}})
	if err != nil {
		return nil, err
	}
	return newConn(socket, MaxWorkerMessageBytes), nil
}

// Dial connects to the server at a base URL. A nil client means [http.DefaultClient].
func Dial(ctx context.Context, client *http.Client, server, token string) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, ReadIdleTimeout)
	defer cancel()
	socket, response, err := websocket.Dial(ctx, strings.TrimRight(server, "/")+Path, &websocket.DialOptions{
		HTTPClient:   client,
		HTTPHeader:   http.Header{"Authorization": {"Bearer " + token}},
		Subprotocols: []string{Subprotocol},
	})
	switch {
	case err == nil:
		return newConn(socket, maxServerMessageBytes), nil
	case response == nil || response.Body == nil:
		return nil, err
	case response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden:
		return nil, fmt.Errorf("the server refused the token (%s): give one with the worker role", response.Status)
	}
	bodyPrefix, _ := io.ReadAll(response.Body)
	return nil, fmt.Errorf("the server responded %s: %.200s", response.Status, strings.TrimSpace(string(bodyPrefix)))
}

// Read decodes the next message into a [*WorkerMessage] or a [*ServerMessage]. It closes the connection
// after [ReadIdleTimeout] without data.
func (c *Conn) Read(message any, options ...jsonv2.Options) error {
	c.idleTimer.Reset(ReadIdleTimeout)
	err := c.readMessage(message, jsonv2.JoinOptions(options...))
	timedOut := !c.idleTimer.Stop()
	if timedOut && err != nil {
		return fmt.Errorf("no data was received for %s", ReadIdleTimeout)
	}
	if errors.Is(err, io.EOF) {
		return errors.New("the peer closed the connection")
	}
	return err
}

// streamingOptions are those of [json.Unmarshal], except for the one that buffers a whole value to validate it first.
var streamingOptions = jsonv2.JoinOptions(json.DefaultOptionsV1(), json.ReportErrorsWithLegacySemantics(false))

func (c *Conn) readMessage(message any, options jsonv2.Options) error {
	_, body, err := c.socket.Reader(context.Background())
	if err != nil {
		return err
	}
	return jsonv2.UnmarshalRead(idleResetReader{body, c.idleTimer}, message, streamingOptions, options)
}

// idleResetReader resets the idle timer after each 32 KiB, so that a large message on a slow link does not time out.
type idleResetReader struct {
	body      io.Reader
	idleTimer *time.Timer
}

func (r idleResetReader) Read(buffer []byte) (int, error) {
	n, err := r.body.Read(buffer[:min(len(buffer), 32<<10)])
	if err == nil {
		r.idleTimer.Reset(ReadIdleTimeout)
	}
	return n, err
}

// Write sends a [WorkerMessage] or a [ServerMessage].
func (c *Conn) Write(message any) error {
	data, err := json.Marshal(message)
	if err != nil {
		return err
	}
	return c.WriteEncoded(data)
}

// WriteEncoded sends a message that was encoded once for many connections, as one or more parts.
func (c *Conn) WriteEncoded(parts ...[]byte) error {
	ctx, cancel := context.WithTimeout(context.Background(), writeTimeout)
	defer cancel()
	if len(parts) == 1 {
		return c.socket.Write(ctx, websocket.MessageText, parts[0])
	}
	message, err := c.socket.Writer(ctx, websocket.MessageText)
	if err != nil {
		return err
	}
	for _, part := range parts {
		if _, err := message.Write(part); err != nil {
			return err
		}
	}
	return message.Close()
}

// EncodeInParts encodes a message that may be large, for [Conn.WriteEncoded]. One buffer would take three times the
// message's size while it grows.
func EncodeInParts(message any) ([][]byte, error) {
	parts := partWriter{nil}
	err := jsonv2.MarshalWrite(&parts, message, json.DefaultOptionsV1())
	return parts, err
}

// maxPartBytes leaves all but bulk updates in one part, and so in one websocket frame.
const maxPartBytes = 1 << 20

// partWriter has at least one part.
type partWriter [][]byte

func (w *partWriter) Write(data []byte) (int, error) {
	if len((*w)[len(*w)-1])+len(data) > maxPartBytes {
		*w = append(*w, make([]byte, 0, maxPartBytes))
	}
	last := &(*w)[len(*w)-1]
	*last = append(*last, data...)
	return len(data), nil
}

// Close closes the connection immediately, which interrupts any Read or Write.
func (c *Conn) Close() { _ = c.socket.CloseNow() }
