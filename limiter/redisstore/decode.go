package redisstore

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

// replyReader reads the script's reply. Past the end it returns zeros and sets isTruncated.
type replyReader struct {
	unread      []byte
	isTruncated bool
}

func (r *replyReader) readBytes(count int) []byte {
	if count > len(r.unread) {
		r.unread = nil
		r.isTruncated = true
		return make([]byte, 8)
	}
	bytes := r.unread[:count]
	r.unread = r.unread[count:]
	return bytes
}

func (r *replyReader) readBool() bool               { return r.readBytes(1)[0] == 1 }
func (r *replyReader) readCount() int               { return int(binary.LittleEndian.Uint32(r.readBytes(4))) }
func (r *replyReader) readMicros() algorithm.Micros { return algorithm.Micros(r.readFloat()) }

func (r *replyReader) readFloat() float64 {
	return math.Float64frombits(binary.LittleEndian.Uint64(r.readBytes(8)))
}

func (r *replyReader) readState() algorithm.State {
	return algorithm.State{Used: r.readFloat(), Previous: r.readFloat(), Debt: r.readFloat(), At: r.readMicros()}
}

func (r *replyReader) readLimit() algorithm.Limit {
	return algorithm.Limit{
		Kind: algorithm.Kind(r.readBytes(1)[0]), IsCalendar: r.readBool(), Amount: r.readFloat(), Capacity: r.readFloat(),
		Window: r.readMicros(), Origin: r.readMicros(), MaxDebt: r.readFloat(),
	}
}

// decode fills in the outputs of c from reply, and returns the server's time.
func (c *scriptCall) decode(reply []byte) (now algorithm.Micros, err error) {
	r := replyReader{unread: reply}
	now = r.readMicros()
	c.isSenderUnknown = r.readBool()
	for _, counter := range c.counters {
		r.readLoadOutputs(counter)
	}
	r.readFloat() // the idempotency record starts with the sequence number
	for _, operation := range c.operations {
		r.readOperation(operation)
	}
	if c.heartbeat != nil {
		r.readHeartbeat(c.heartbeat)
	}
	for _, counter := range c.counters {
		r.readCounter(counter)
		counter.Now = now
	}
	if r.isTruncated || len(r.unread) > 0 {
		return 0, fmt.Errorf("script reply of %d bytes does not match a batch of %d counters and %d operations", len(reply), len(c.counters), len(c.operations))
	}
	return now, nil
}

func (r *replyReader) readOperation(operation *storeproto.Operation) {
	for i := range operation.Operands {
		result := storeproto.Result{Insufficient: r.readBool(), Balance: r.readFloat(), TimeUntilFull: r.readMicros(), Applied: r.readFloat()}
		if result.Insufficient {
			result.RetryAfter = r.readMicros()
			result.MeanHoldTime = r.readMicros()
		}
		operation.Operands[i].Result = result
	}
	operation.Granted = r.readBool()
}

func (r *replyReader) readHeartbeat(heartbeat *storeproto.Heartbeat) {
	heartbeat.WorkerCount = r.readCount()
	heartbeat.Inbox = nil
	for count := r.readCount(); count > 0 && !r.isTruncated; count-- {
		heartbeat.Inbox = append(heartbeat.Inbox, string(r.readBytes(r.readCount())))
	}
	heartbeat.ReceivedHints = nil
	for count := r.readCount(); count > 0 && !r.isTruncated; count-- {
		heartbeat.ReceivedHints = append(heartbeat.ReceivedHints, binary.BigEndian.Uint64(r.readBytes(8)))
	}
}

func (r *replyReader) readCounter(counter *storeproto.Counter) {
	counter.State = r.readState()
	counter.Demand = r.readFloat()
	keepsStoredLimit := r.readBool()
	hasRetained := r.readBool()
	counter.StateLimit = counter.Limit
	if keepsStoredLimit {
		counter.StateLimit = r.readLimit()
	}
	counter.Retained = algorithm.Retained{}
	if hasRetained {
		counter.Retained = algorithm.Retained{Limit: r.readLimit(), State: r.readState(), ExpiresAt: r.readMicros()}
	}
}

// readLoadOutputs reads the outputs that the script writes as it loads counter.
func (r *replyReader) readLoadOutputs(counter *storeproto.Counter) {
	counter.Restored = 0
	if hasReplica(counter) {
		counter.Restored = r.readFloat()
	}
	if counter.DemandTableDecay == 0 {
		return
	}
	counter.DemandTable = counter.DemandTable[:0]
	for count := r.readCount(); count > 0 && !r.isTruncated; count-- {
		entry := storeproto.DemandEntry{ID: uint64(r.readFloat()), Demand: r.readFloat(), Weight: r.readFloat()}
		counter.DemandTable = append(counter.DemandTable, entry)
	}
}
