package redisstore

import (
	"encoding/binary"
	"math"
	"slices"
	"strconv"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

// scriptCall is the part of a batch that one run of the script handles.
type scriptCall struct {
	hashTag    uint16
	counters   []*storeproto.Counter
	operations []*storeproto.Operation
	heartbeat  *storeproto.Heartbeat
	// limits are the distinct limits of counters.
	limits []requestedLimit
	// keys and input are KEYS and ARGV[1]. The script reads both in the order in which they are appended.
	keys  []string
	input []byte
	// isSenderUnknown is an output: the idempotency record of this worker and hash tag was missing.
	isSenderUnknown bool
}

// requestedLimit is the part of a storeproto.Counter that the counters of one rule have in common.
type requestedLimit struct {
	algorithm.Limit
	changedAt algorithm.Micros
	isStale   bool
}

func getRequestedLimit(counter *storeproto.Counter) requestedLimit {
	return requestedLimit{counter.Limit, counter.LimitChangedAt, counter.StaleLimit}
}

// hasReplica reports whether counter's replica is sent. One without usage can restore nothing.
func hasReplica(counter *storeproto.Counter) bool {
	replica := &counter.Replica
	return replica.Used+replica.Debt+replica.Previous > 0 && storeproto.IsRestorable(&counter.Limit)
}

// splitBatch returns one call per hash tag if isPartitioned is set, and otherwise one call.
// indexInCall maps each index of batch.Counters to that counter's index in its call.
func splitBatch(batch *storeproto.Batch, isPartitioned bool) (calls []*scriptCall, indexInCall []int) {
	byHashTag := map[uint16]*scriptCall{}
	if !isPartitioned {
		calls = append(calls, &scriptCall{
			hashTag:    storeproto.MembershipHashTag,
			counters:   make([]*storeproto.Counter, 0, len(batch.Counters)),
			operations: make([]*storeproto.Operation, 0, len(batch.Operations)),
		})
	}
	getCall := func(hashTag uint16) *scriptCall {
		if !isPartitioned {
			return calls[0]
		}
		if byHashTag[hashTag] == nil {
			byHashTag[hashTag] = &scriptCall{hashTag: hashTag}
			calls = append(calls, byHashTag[hashTag])
		}
		return byHashTag[hashTag]
	}
	indexInCall = make([]int, len(batch.Counters))
	for i := range batch.Counters {
		c := getCall(batch.Counters[i].ID.HashTag)
		indexInCall[i] = len(c.counters)
		c.counters = append(c.counters, &batch.Counters[i])
	}
	for i := range batch.Operations {
		c := getCall(batch.Operations[i].HashTag)
		c.operations = append(c.operations, &batch.Operations[i])
	}
	if batch.Heartbeat.Type != storeproto.NoHeartbeat {
		getCall(storeproto.MembershipHashTag).heartbeat = &batch.Heartbeat
	}
	return calls, indexInCall
}

func (c *scriptCall) putByte(value uint8) { c.input = append(c.input, value) }
func (c *scriptCall) putCount(count int) {
	c.input = binary.LittleEndian.AppendUint32(c.input, uint32(count))
}
func (c *scriptCall) putID(id uint64) { c.input = binary.BigEndian.AppendUint64(c.input, id) }

func (c *scriptCall) putBools(values ...bool) {
	for _, value := range values {
		if value {
			c.putByte(1)
		} else {
			c.putByte(0)
		}
	}
}

func (c *scriptCall) putFloats(values ...float64) {
	for _, value := range values {
		c.input = binary.LittleEndian.AppendUint64(c.input, math.Float64bits(value))
	}
}

func (c *scriptCall) putKey(hashTag uint16, kind keyType, id uint64) {
	c.keys = append(c.keys, formatKey(hashTag, kind, id))
}

// Encoded sizes in bytes. The script depends on operandSize. The others serve to allocate the input once: headerSize
// includes one limit, and counterSize a report and a replica.
const (
	headerSize    = 73
	counterSize   = 80
	operationSize = 29
	operandSize   = 24
)

func (c *scriptCall) encode(batch *storeproto.Batch, indexInCall []int) {
	c.input = make([]byte, 0, headerSize+counterSize*len(c.counters)+(operationSize+operandSize)*len(c.operations))
	c.keys = make([]string, 1, 1+2*len(c.counters))
	c.keys[0] = formatKey(c.hashTag, idempotencyKey, batch.Worker) + strconv.Itoa(batch.Shard)
	for _, counter := range c.counters {
		if counter.Limit.Kind.UsesLog() {
			c.putKey(counter.ID.HashTag, logKey, counter.ID.Key)
		} else {
			c.putKey(counter.ID.HashTag, counterKey, counter.ID.Key)
		}
		if limit := getRequestedLimit(counter); !slices.Contains(c.limits, limit) {
			c.limits = append(c.limits, limit)
		}
	}
	c.putFloats(float64(batch.Sequence))
	c.putBools(batch.Abandoned)
	c.putCount(len(c.limits))
	c.putCount(len(c.counters))
	c.putCount(len(c.operations))
	if c.heartbeat == nil {
		c.putByte(uint8(storeproto.NoHeartbeat))
	} else {
		c.putByte(uint8(c.heartbeat.Type))
	}
	for _, limit := range c.limits {
		c.putByte(uint8(limit.Kind))
		c.putBools(limit.IsCalendar)
		c.putFloats(limit.Amount, limit.Capacity, float64(limit.Window), float64(limit.Origin), limit.MaxDebt, float64(limit.changedAt))
		c.putBools(limit.isStale)
	}
	for _, counter := range c.counters {
		c.encodeCounter(counter)
	}
	for _, operation := range c.operations {
		c.encodeOperation(operation, indexInCall)
	}
	if c.heartbeat != nil {
		c.encodeHeartbeat(batch.Worker)
	}
}

func (c *scriptCall) encodeCounter(counter *storeproto.Counter) {
	hasReport := counter.Spent+counter.SpentPrevious > 0
	hasDemandTable := counter.DemandTableDecay > 0
	c.putCount(slices.Index(c.limits, getRequestedLimit(counter)))
	c.putBools(hasReport, hasReplica(counter), hasDemandTable)
	c.putFloats(counter.Attempted)
	if hasReport {
		c.putFloats(counter.Spent, counter.SpentPrevious, counter.Refilled, float64(counter.At))
		c.putBools(counter.NoDebt)
	}
	if hasReplica(counter) {
		replica := &counter.Replica
		c.putKey(counter.ID.HashTag, releasedUsageKey, counter.ID.Key)
		c.putFloats(replica.Used, replica.Debt, replica.Previous, float64(replica.At))
	}
	if !hasDemandTable {
		return
	}
	c.putKey(counter.ID.HashTag, demandTableKey, counter.ID.Key)
	c.putFloats(float64(counter.DemandTableDecay))
	c.putCount(len(counter.DemandTable))
	for _, entry := range counter.DemandTable {
		c.putFloats(float64(entry.ID), entry.Demand, entry.Weight)
	}
}

func (c *scriptCall) encodeOperation(operation *storeproto.Operation, indexInCall []int) {
	if operation.DedupTTL > 0 {
		c.putKey(operation.HashTag, ticketKey, operation.TicketID)
	}
	c.putByte(uint8(operation.Type))
	c.putID(operation.EventID)
	c.putFloats(float64(operation.ChargedAt), float64(operation.DedupTTL))
	c.putCount(len(operation.Operands))
	for i := range operation.Operands {
		operand := &operation.Operands[i]
		index := indexInCall[operand.CounterIndex]
		counter := c.counters[index]
		if operand.IsFailureRefund || counter.Limit.Kind == algorithm.Concurrency {
			c.putKey(counter.ID.HashTag, settlementStatKey, counter.ID.Key)
		}
		recordsRelease := (operation.Type == storeproto.Reset || operand.Cost < 0) && storeproto.IsRestorable(&counter.Limit)
		if recordsRelease {
			c.putKey(counter.ID.HashTag, releasedUsageKey, counter.ID.Key)
		}
		c.putCount(index)
		c.putByte(uint8(operand.Mode))
		c.putBools(operand.IsFailureRefund, operand.IsSlotRelease, recordsRelease)
		c.putFloats(operand.Cost, operand.Reserve)
	}
}

func (c *scriptCall) encodeHeartbeat(worker uint64) {
	c.putKey(storeproto.MembershipHashTag, membersKey, 0)
	c.putKey(storeproto.MembershipHashTag, inboxKey, worker)
	c.putID(worker)
	c.putCount(len(c.heartbeat.Outbox))
	for _, message := range c.heartbeat.Outbox {
		c.putKey(storeproto.MembershipHashTag, inboxKey, message.Worker)
		c.putCount(len(message.Payload))
		c.input = append(c.input, message.Payload...)
	}
	c.putKey(storeproto.MembershipHashTag, hintsKey, 0)
	c.putFloats(float64(c.heartbeat.HintsSince))
	c.putCount(len(c.heartbeat.LowBalanceHints))
	for _, key := range c.heartbeat.LowBalanceHints {
		c.putID(key)
	}
}
