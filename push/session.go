package push

import (
	"bytes"
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/internal/timeslice"
	"github.com/weir-limiter/weir/internal/wakeup"
)

const (
	// minBackoff lets a worker reach another server behind the same address within a tenth of a second.
	minBackoff = 100 * time.Millisecond
	// maxBackoff is short, because a disconnected worker misses rule changes. At this backoff, 2,000 workers
	// make about 800 connection attempts per second.
	maxBackoff = 4 * time.Second
	// maxConcurrentCommands bounds the goroutines and store round trips that commands take from checks.
	maxConcurrentCommands = 16
	// exitTimeout bounds the wait for a server to confirm an exit. It covers an intercontinental round trip.
	exitTimeout = 500 * time.Millisecond
)

// session is one connection to a server, with a reading and a writing goroutine.
type session struct {
	agent *Agent
	conn  *protocol.Conn
	// writeSignal tells the writer that there may be something to send.
	writeSignal wakeup.Signal
	// statusReport and needsFullSet are cleared when they are sent.
	statusReport atomic.Pointer[protocol.StatusReport]
	needsFullSet atomic.Bool
	// ended is closed when the connection has ended.
	ended chan struct{}
}

// maintainConnection runs sessions until ctx is done, with jittered exponential backoff between them.
func (a *Agent) maintainConnection(ctx context.Context) {
	backoff := minBackoff
	lastLoggedError := ""
	for {
		conn, err := protocol.Dial(ctx, a.config.HTTPClient, a.config.Server, a.config.Token)
		if err == nil {
			connectedAt := time.Now()
			a.log.Info("connected to the server", "worker", a.config.WorkerID)
			lastLoggedError = ""
			err = a.runSession(ctx, conn)
			if time.Since(connectedAt) > maxBackoff {
				backoff = minBackoff
			}
		}
		if ctx.Err() != nil || a.exiting.Load() {
			return
		}
		if err.Error() != lastLoggedError {
			lastLoggedError = err.Error()
			a.log.Warn("no connection to the server; retrying, with the last rules in force", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(backoff/4 + rand.N(backoff*3/4)):
			backoff = min(2*backoff, maxBackoff)
		}
	}
}

// runSession returns the error that ended the connection.
func (a *Agent) runSession(ctx context.Context, conn *protocol.Conn) error {
	s := &session{agent: a, conn: conn, writeSignal: wakeup.NewSignal(), ended: make(chan struct{})}
	defer close(s.ended)
	s.statusReport.Store(&protocol.StatusReport{Status: a.limiter.Status()})
	a.outbox.Rewind()
	a.recorder.RepeatQuotaReadings()
	a.session.Store(s)
	defer a.session.Store(nil)

	group, ctx := errgroup.WithContext(ctx)
	context.AfterFunc(ctx, conn.Close)
	group.Go(func() error { return s.readMessages(ctx) })
	group.Go(func() error { return s.writeMessages(ctx) })
	return group.Wait()
}

func (s *session) readMessages(ctx context.Context) error {
	agent := s.agent
	var commands errgroup.Group
	commands.SetLimit(maxConcurrentCommands)
	defer func() { _ = commands.Wait() }() // a failed write also fails the next read
	readOptions := protocol.ReuseOverrides(agent.rules.applied.Load().set)
	for {
		var message protocol.ServerMessage
		if err := s.conn.Read(&message, readOptions); err != nil {
			return err
		}
		if message.Update != nil {
			readOptions = nil // the later updates are deltas
		}
		if message.Directory != nil {
			agent.directory.receiveUpdate(message.Directory)
			agent.activateDirectory()
		}
		if message.Update != nil && agent.rules.receiveUpdate(message.Update) {
			s.needsFullSet.Store(true)
		}
		if message.StoredReport != nil {
			agent.outbox.Acknowledge(*message.StoredReport)
		}
		if message.SampleLimit > 0 {
			agent.sampleLimit.Store(int64(min(message.SampleLimit, protocol.MaxSamples)))
		}
		if message.RegionShares != nil {
			agent.limiter.SetRegionShares(message.RegionShares)
		}
		if message.Command != nil {
			commands.Go(func() error { return s.handleCommand(ctx, message.Command) })
		}
		s.writeSignal.Notify()
	}
}

func (s *session) handleCommand(ctx context.Context, command *protocol.Command) error {
	s.agent.rules.applyLatest() // the command may refer to a rule that arrived just before it
	result := runCommand(ctx, s.agent.limiter, command)
	if command.ResetRule != "" {
		s.agent.recorder.RepeatQuotaReadings()
	}
	return s.conn.Write(protocol.WorkerMessage{CommandResult: result})
}

func (s *session) writeMessages(ctx context.Context) error {
	agent := s.agent
	hello := &protocol.Hello{
		ID: agent.config.WorkerID, RunID: agent.runID, Region: agent.config.Region,
		Version: agent.config.Version, CheckURL: agent.config.CheckURL, Now: time.Now(), AnnouncesExit: true,
	}
	hello.Directory = agent.directory.startSession()
	sentDirectoryNumber := hello.Directory.Number
	var sentAck *protocol.Ack
	job := timeslice.Start()
	for {
		message := protocol.WorkerMessage{
			Hello:        hello,
			StatusReport: s.statusReport.Swap(nil),
			Resend:       s.needsFullSet.Swap(false),
			Report:       agent.outbox.Next(),
		}
		hello = nil
		if ack := agent.rules.ack.Load(); ack != sentAck {
			message.Ack = ack
			sentAck = ack
		}
		if number := agent.directory.getNumber(); number != sentDirectoryNumber {
			message.DirectoryNumber = number
			sentDirectoryNumber = number
		}
		if message != (protocol.WorkerMessage{}) {
			if err := s.writeInSlices(&job, &message); err != nil {
				return err
			}
			continue
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.writeSignal:
			job = timeslice.Start()
		}
	}
}

// writeInSlices sends message, and yields to checks while it encodes it. A full report takes milliseconds.
func (s *session) writeInSlices(job *timeslice.Job, message *protocol.WorkerMessage) error {
	var encoded bytes.Buffer
	if err := job.WriteJSON(&encoded, message); err != nil {
		return err
	}
	return s.conn.WriteEncoded(encoded.Bytes())
}

// announceExit tells the server that the worker is shutting down, and waits for it to close the connection.
// Closing first could reset the connection before the server has read the message.
func (s *session) announceExit(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), exitTimeout)
	defer cancel()
	context.AfterFunc(ctx, s.conn.Close)
	s.agent.exiting.Store(true)
	if s.conn.Write(protocol.WorkerMessage{Exiting: true}) != nil {
		return
	}
	select {
	case <-s.ended:
	case <-ctx.Done():
	}
}
