package traffic

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/weir-limiter/weir/internal/periodic"
	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/server/fleet/eventlog"
	"github.com/weir-limiter/weir/server/model"
)

const (
	// maxQueuedFrames tolerates a stall of half a minute. A slower subscriber is disconnected, because dropping
	// frames would make its counts wrong.
	maxQueuedFrames   = 30
	frameWriteTimeout = maxQueuedFrames * time.Second
)

// frameData is the unfiltered content of one frame. Subscribers share it, and must not modify it.
type frameData struct {
	at      time.Time
	counts  map[protocol.CountKey]int64
	samples []*protocol.Sample
	// listShares is evaluated by the first subscriber that needs it.
	listShares func() []model.TenantShare
}

// Stream sends one [model.Frame] per second to each subscriber, which filters and encodes it on its own
// goroutine. It is safe for concurrent use.
type Stream struct {
	listShares func() []model.TenantShare

	mu          sync.Mutex
	next        *frameData
	subscribers map[chan *frameData]struct{}
}

// NewStream returns a stream that gets each frame's tenant shares from listShares.
func NewStream(listShares func() []model.TenantShare) *Stream {
	return &Stream{listShares: listShares, subscribers: map[chan *frameData]struct{}{}}
}

// Add includes activity in the next frame.
func (s *Stream) Add(activity *eventlog.Activity) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.subscribers) == 0 {
		return
	}
	if s.next == nil {
		s.next = &frameData{counts: map[protocol.CountKey]int64{}}
	}
	for _, count := range activity.Counts {
		count.At = 0
		s.next.counts[count.CountKey] += count.N
	}
	s.next.samples = append(s.next.samples, activity.Samples...)
}

// Run publishes a frame reportDelay after each second ends, until ctx is done.
func (s *Stream) Run(ctx context.Context) {
	firstFrameAt := time.Now().Add(time.Second - reportDelay).Truncate(time.Second).Add(reportDelay)
	select {
	case <-ctx.Done():
	case <-time.After(time.Until(firstFrameAt)):
		periodic.Run(ctx, time.Second, s.publishFrame)
	}
}

func (s *Stream) publishFrame() {
	s.mu.Lock()
	defer s.mu.Unlock()
	data := cmp.Or(s.next, &frameData{})
	s.next = nil
	data.at = time.Now().Add(-reportDelay - time.Second).Round(time.Second).UTC()
	data.listShares = sync.OnceValue(s.listShares)
	for subscriber := range s.subscribers {
		select {
		case subscriber <- data:
		default:
			delete(s.subscribers, subscriber)
			close(subscriber)
		}
	}
}

func (s *Stream) subscribe() (frames chan *frameData, unsubscribe func()) {
	frames = make(chan *frameData, maxQueuedFrames)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.subscribers[frames] = struct{}{}
	return frames, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.subscribers, frames)
	}
}

func buildFrame(data *frameData, filter *model.Filter) model.Frame {
	frame := model.Frame{At: data.at, Breakdown: newBreakdown(), Decisions: []protocol.Sample{}}
	for key, n := range data.counts {
		totalsSeries := cmp.Or(filter.Rule, protocol.AllDecisions)
		if filter.TrafficScope != nil { // a namespace has no series of its own, so its rules are summed
			totalsSeries = key.Series
		}
		matchesRule := matchesField(filter.Rule, key.Series) && filter.TrafficScope.IncludesRule(key.Series)
		if matchesRule && matchesClass(filter, key.Class.Scope(), key.Class.Priority(), key.Class.Outcome()) {
			addToBreakdown(&frame.Breakdown, protocol.Count{CountKey: key, N: n}, totalsSeries)
		}
	}
	for _, sample := range data.samples {
		if matchesGroup(filter, sample) && matchesRequest(filter, sample) {
			frame.Decisions = append(frame.Decisions, *sample)
			frame.Sampled = frame.Sampled || sample.Weight > 1
		}
	}
	for _, share := range data.listShares() {
		if matchesField(filter.Rule, share.Rule) && matchesField(filter.Tenant, share.Tenant) && filter.TrafficScope.IncludesRule(share.Rule) {
			frame.Shares = append(frame.Shares, share)
		}
	}
	return frame
}

// ServeHTTP sends frames over a websocket until the client disconnects or the request's context is done. The
// query string is a [model.Filter]. The caller authenticates the request.
func (s *Stream) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.ServeScope(w, r, nil) }

// ServeScope is [Stream.ServeHTTP] for only the traffic in scope.
func (s *Stream) ServeScope(w http.ResponseWriter, r *http.Request, scope *model.TrafficScope) {
	filter, err := model.ParseFilter(r.URL.Query())
	if err != nil {
		writeBadRequest(w, err)
		return
	}
	filter.TrafficScope = scope
	frames, unsubscribe := s.subscribe()
	defer unsubscribe()
	socket, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer func() { _ = socket.CloseNow() }()
	ctx := socket.CloseRead(r.Context())
	for {
		select {
		case <-ctx.Done():
			return
		case data, isOpen := <-frames:
			if !isOpen {
				_ = socket.Close(websocket.StatusTryAgainLater, "the reader fell too far behind")
				return
			}
			if writeFrame(ctx, socket, buildFrame(data, &filter)) != nil {
				return
			}
		}
	}
}

func writeFrame(ctx context.Context, socket *websocket.Conn, frame model.Frame) error {
	ctx, cancel := context.WithTimeout(ctx, frameWriteTimeout)
	defer cancel()
	return wsjson.Write(ctx, socket, frame)
}

func writeBadRequest(w http.ResponseWriter, cause error) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(http.StatusBadRequest)
	_ = json.NewEncoder(w).Encode(struct {
		Title  string `json:"title"`
		Status int    `json:"status"`
		Detail string `json:"detail"`
	}{http.StatusText(http.StatusBadRequest), http.StatusBadRequest, cause.Error()})
}
