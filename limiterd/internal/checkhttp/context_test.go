package checkhttp

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiterd/internal/testclient"
)

const oneSlotWithQueue = `rules: [{id: slot, scope: global, algorithm: concurrency, limit: 1, window: 1h, queue: {max_wait: 30s}}]`

func TestCheck_TimeoutHeaderEndsQueueWait(t *testing.T) {
	url := startServer(t, oneSlotWithQueue, Config{}).url
	testclient.Post(t, url+"/check", `{}`).Expect(t, 200)
	testclient.Post(t, url+"/check", `{}`, "Weir-Timeout: 40ms").Expect(t, 429, `"reason":"queue_timeout"`)
	testclient.Get(t, url+"/forward-auth", "Weir-Timeout: 40ms").Expect(t, 429, `"reason":"queue_timeout"`)
}

func TestCheck_DisconnectFreesQueueEntry(t *testing.T) {
	server := startServer(t, oneSlotWithQueue, Config{})
	engine, url := server.config.Limiter, server.url
	testclient.Post(t, url+"/check", `{}`).Expect(t, 200)
	conn, err := net.Dial("tcp", strings.TrimPrefix(url, "http://"))
	testenv.RequireNoError(t, err)
	fmt.Fprint(conn, "POST /check HTTP/1.1\r\nHost: weir\r\nContent-Length: 2\r\n\r\n{}")
	testenv.WaitUntil(t, "the check is queued", func() bool { return engine.QueueStats()[0].Waiting == 1 })
	testenv.RequireNoError(t, conn.Close())
	testenv.WaitUntil(t, "the check has left the queue", func() bool { return engine.QueueStats()[0].Finished == 1 })
	if seconds := engine.QueueStats()[0].WaitSeconds; seconds >= 29 {
		t.Errorf("WaitSeconds = %v, expected the disconnect to end the wait before max_wait", seconds)
	}
}
