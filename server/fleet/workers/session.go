package workers

import (
	"context"
	"errors"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/server/fleet/eventlog"
	"github.com/weir-limiter/weir/server/fleet/ruleset"
)

// revisionQueryTimeout bounds a read of the latest revision number, well within a worker's read idle timeout.
const revisionQueryTimeout = 2 * time.Second

var errWorkerExited = errors.New("the worker is shutting down")

// ServeWorker serves a worker's websocket until it ends or the request's context does. The caller authenticates
// the request.
func (r *Registry) ServeWorker(w http.ResponseWriter, request *http.Request) {
	socket, err := protocol.Accept(w, request)
	if err != nil {
		return
	}
	defer socket.Close()
	group, ctx := errgroup.WithContext(request.Context())
	defer context.AfterFunc(ctx, socket.Close)()
	var first protocol.WorkerMessage
	if err := socket.Read(&first); err != nil || first.Hello == nil || first.Hello.RunID == "" {
		return
	}
	if r.isBehindWorker(ctx, first.Ack) || r.lacksWorkersDirectory(ctx, first.Hello.Directory) {
		r.config.Logger.Debug("rejected a worker that has a later revision than this server", "worker", first.Hello.ID)
		return
	}
	conn := newWorkerConn(socket, first.Hello, request.RemoteAddr)
	if r.handleMessage(conn, &first) != nil {
		return
	}
	r.addConn(conn)
	group.Go(func() error { return r.runWriter(ctx, conn) })
	group.Go(func() error { return r.runReader(conn) })
	err = group.Wait()
	isOrderly := errors.Is(err, errWorkerExited) || conn.isClosedByServer.Load() || request.Context().Err() != nil
	r.removeConn(conn, first.Hello.AnnouncesExit && !isOrderly)
	r.config.Logger.Debug("a worker disconnected", "worker", conn.id, "cause", err)
}

// isBehindWorker reports whether a worker has a later revision than this server, which must then not replace
// it. Only the database can distinguish a lagging server from one whose database was restored.
func (r *Registry) isBehindWorker(ctx context.Context, ack *protocol.Ack) bool {
	if ack == nil || ack.Revision <= r.config.Rules.Current().Number() {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, revisionQueryTimeout)
	defer cancel()
	latest, err := r.config.Store.LatestRevision(ctx)
	return err != nil || latest > r.config.Rules.Current().Number()
}

func (r *Registry) runReader(conn *workerConn) error {
	for {
		var message protocol.WorkerMessage
		if err := conn.socket.Read(&message); err != nil {
			return err
		}
		if err := r.handleMessage(conn, &message); err != nil {
			return err
		}
	}
}

func (r *Registry) handleMessage(conn *workerConn, message *protocol.WorkerMessage) error {
	if result := message.CommandResult; result != nil {
		r.calls.deliver(callKey{commandID: result.ID}, conn.runID, convertResult(conn, result))
	}
	if message.StatusReport != nil {
		r.config.Log.AddActivity(r.extractActivity(conn, message.StatusReport, time.Now()))
	}
	isUrgent, err := conn.applyMessage(message)
	if isUrgent {
		r.needsAnnouncement.Store(true)
	}
	if message.Exiting {
		return errWorkerExited
	}
	return err
}

// sentState is what a connection's writer last sent.
type sentState struct {
	revision        *ruleset.Revision
	regionFractions *[]byte
	hasSampleLimit  bool
}

func (r *Registry) runWriter(ctx context.Context, conn *workerConn) error {
	keepalive := time.NewTicker(protocol.KeepaliveInterval)
	defer keepalive.Stop()
	var sent sentState
	needsKeepalive := false
	for {
		if err := r.sendPending(conn, &sent, needsKeepalive); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-conn.wakeWriter:
			needsKeepalive = false
		case <-keepalive.C:
			needsKeepalive = true
		}
	}
}

// sendPending sends the revision before the commands, so that a command sees every rule published before it.
func (r *Registry) sendPending(conn *workerConn, sent *sentState, needsKeepalive bool) error {
	pending := conn.takeOutbox()
	// The first rules make a worker ready, so it must know its tenants before.
	if err := r.sendDirectory(conn); err != nil {
		return err
	}
	if pending.needsFullSet {
		sent.revision = nil
	}
	if current := r.config.Rules.Current(); current != nil && current != sent.revision {
		update, err := current.EncodeUpdate(sent.revision)
		if err != nil {
			return err
		}
		sent.revision = current
		if err := conn.socket.WriteEncoded(update...); err != nil {
			return err
		}
	}
	if fractions := r.config.Divider.GetMessage(conn.region); fractions != nil && fractions != sent.regionFractions {
		sent.regionFractions = fractions
		if err := conn.socket.WriteEncoded(*fractions); err != nil {
			return err
		}
	}
	for _, command := range pending.commands {
		if err := conn.socket.Write(protocol.ServerMessage{Command: command}); err != nil {
			return err
		}
	}
	if pending.storedReport == nil && !needsKeepalive && sent.hasSampleLimit {
		return nil
	}
	sent.hasSampleLimit = true
	sampleLimit := max(eventlog.SamplesPerSecond/int(max(r.connCount.Load(), 1)), 1)
	return conn.socket.Write(protocol.ServerMessage{StoredReport: pending.storedReport, SampleLimit: sampleLimit})
}
