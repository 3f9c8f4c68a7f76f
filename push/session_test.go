package push

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
)

func TestSession_ReconnectsOnlyAfterIdleTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := newPipeServer(t)
		server.startAgent("")
		conn := server.acceptConn()
		go func() {
			for conn.Read(&protocol.WorkerMessage{}) == nil {
				continue
			}
		}()
		for range 20 {
			time.Sleep(protocol.KeepaliveInterval)
			if err := conn.Write(protocol.ServerMessage{}); err != nil {
				t.Fatal(err)
			}
		}
		lastKeepalive := time.Now()
		server.acceptConn()
		if idle := time.Since(lastKeepalive); idle < protocol.ReadIdleTimeout || idle > protocol.ReadIdleTimeout+time.Second {
			t.Errorf("reconnected after %s, expected within a second after %s", idle, protocol.ReadIdleTimeout)
		}
	})
}

func TestMaintainConnection_BacksOffWithJitter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := newPipeServer(t)
		server.isDown = true
		server.startAgent("")
		time.Sleep(time.Minute)
		synctest.Wait()
		delays := map[time.Duration]bool{}
		for i := 1; i < len(server.dialTimes); i++ {
			delays[server.dialTimes[i].Sub(server.dialTimes[i-1])] = true
		}
		if dialCount := len(server.dialTimes); dialCount < 15 || dialCount > 60 || len(delays) < dialCount/2 {
			t.Errorf("%d attempts with %d distinct delays, expected 15 to 60, at least half distinct", dialCount, len(delays))
		}
	})
}
