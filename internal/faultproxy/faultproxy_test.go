package faultproxy

import (
	"errors"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"
)

// connectToEchoServer returns an in-memory connection, through p, to a server that echoes its input.
func connectToEchoServer(t *testing.T, p *Proxy) net.Conn {
	client, downstream := net.Pipe()
	upstream, server := net.Pipe()
	go func() { _, _ = io.Copy(server, server) }()
	go func() {
		defer downstream.Close()
		defer upstream.Close()
		p.relay(t.Context(), downstream, upstream)
	}()
	return client
}

// timeRoundTrips writes 100 bytes, 1 ms apart and without waiting for replies. It checks that they return in
// order, and returns the shortest and longest round trip.
func timeRoundTrips(t *testing.T, conn net.Conn) (shortest, longest time.Duration) {
	const count = 100
	start := time.Now()
	go func() {
		for i := range byte(count) {
			_, _ = conn.Write([]byte{i})
			time.Sleep(time.Millisecond)
		}
	}()
	shortest = time.Hour
	reply := make([]byte, 1)
	for i := range byte(count) {
		if _, err := conn.Read(reply); err != nil || reply[0] != i {
			t.Fatalf("reply = %d, error = %v, expected %d", reply[0], err, i)
		}
		roundTrip := time.Since(start) - time.Duration(i)*time.Millisecond
		shortest = min(shortest, roundTrip)
		longest = max(longest, roundTrip)
	}
	return shortest, longest
}

func TestAddLatency_PipelinedWritesOverlap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &Proxy{}
		p.AddLatency(10 * time.Millisecond)
		shortest, longest := timeRoundTrips(t, connectToEchoServer(t, p))
		if expected := 20 * time.Millisecond; shortest != expected || longest != expected {
			t.Errorf("round trips = %s to %s, expected %s", shortest, longest, expected)
		}
	})
}

func TestAddJitter_VariesDelayAndKeepsOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &Proxy{}
		p.AddLatency(10 * time.Millisecond)
		p.AddJitter(5 * time.Millisecond)
		shortest, longest := timeRoundTrips(t, connectToEchoServer(t, p))
		if shortest < 20*time.Millisecond || longest > 30*time.Millisecond || shortest == longest {
			t.Errorf("round trips = %s to %s, expected a range within 20ms to 30ms", shortest, longest)
		}
	})
}

func TestPartition_DeliversAfterRestore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &Proxy{}
		time.AfterFunc(time.Second, p.Partition())
		if _, longest := timeRoundTrips(t, connectToEchoServer(t, p)); longest != time.Second {
			t.Errorf("longest round trip = %s, expected 1s", longest)
		}
	})
}

func TestDropReplies_ClosesConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &Proxy{}
		p.DropReplies(1)
		conn := connectToEchoServer(t, p)
		_, _ = conn.Write([]byte{1})
		if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Errorf("read error = %v, expected EOF", err)
		}
		if p.IsDroppingReplies() {
			t.Error("IsDroppingReplies = true after the only reply to drop, expected false")
		}
	})
}
