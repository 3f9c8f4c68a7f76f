-- One batch: memstore.Store.Apply. encode.go defines the order of KEYS and the input, and decode.go the reply.
--
-- Redis runs the whole script for each call, so every function that it reaches is a new closure. What only some batches
-- use is therefore in a module, which is evaluated where include() is reached.

local input = ARGV[1]
local sequence, is_abandoned, limit_count, counter_count, operation_count, heartbeat_type, offset = unpack_from('<dBIIIB', input)

-- KEYS starts with the idempotency record and the counters. next_key returns the others in order.
local key_index = 1 + counter_count
local function next_key()
  key_index = key_index + 1
  return KEYS[key_index]
end

-- The idempotency record is the sequence number and the outputs of the operations and the heartbeat.
local record = call('GET', KEYS[1])
local last_sequence = record and unpack_from('<d', record) or 0
if last_sequence > sequence then return redis.error_reply('a batch with a higher sequence number has been applied') end
local is_retry = last_sequence == sequence

-- Counters with equal limits share one table.
local limits, counter_methods, log_methods = {}, nil, nil
for i = 1, limit_count do
  local kind, is_calendar, amount, capacity, window, origin, max_debt, changed_at, is_stale, next_offset =
    unpack_from('<BBddddddB', input, offset)
  if kind >= SLIDING_LOG then
    log_methods = log_methods or include('log.lua')
  else
    counter_methods = counter_methods or include('counter.lua')
  end
  limits[i] = {
    kind = kind, is_calendar = is_calendar, amount = amount, capacity = capacity, window = window, origin = origin, max_debt = max_debt,
    changed_at = changed_at, is_stale = is_stale == 1, methods = kind >= SLIDING_LOG and log_methods or counter_methods,
    packed = input:sub(offset, offset + LIMIT_SIZE - 1), -- the input starts with LIMIT_FORMAT
  }
  offset = next_offset
end

-- The nil elements allocate what a batch with one counter needs, which saves two resizes.
local reply = {pack('<dB', now, last_sequence == 0 and 1 or 0), nil, nil, nil}

local counters, restore_replica, merge_demand_table = {}, nil, nil
for i = 1, counter_count do
  local limit_index, has_report, has_replica, has_demand_table, attempted
  limit_index, has_report, has_replica, has_demand_table, attempted, offset = unpack_from('<IBBBd', input, offset)
  local l = limits[limit_index + 1]
  local c = l.methods.load(l, KEYS[1 + i], is_retry and 0 or attempted)
  counters[i] = c
  if has_report == 1 then
    local spent, spent_previous, refilled, reported_at, no_debt
    spent, spent_previous, refilled, reported_at, no_debt, offset = unpack_from('<ddddB', input, offset)
    if not is_retry then l.methods.apply_report(c, spent, spent_previous, refilled, reported_at, no_debt == 1) end
  end
  if has_replica == 1 then
    local used, debt, previous, replica_at
    used, debt, previous, replica_at, offset = unpack_from('<dddd', input, offset)
    local released_usage_key = next_key()
    restore_replica = restore_replica or include('restore.lua')
    reply[#reply + 1] = pack('<d', is_retry and 0 or restore_replica(c, released_usage_key, used, debt, previous, replica_at))
  end
  if has_demand_table == 1 then
    merge_demand_table = merge_demand_table or include('demand_table.lua')
    reply[#reply + 1] = merge_demand_table(next_key())
  end
end

-- By counter index: what the last operation on it computed, which is also the basis of its TTL.
local times_until_full = {}
if not is_retry then
  local outputs = {pack('<d', sequence), nil, nil, nil}
  local run_operation = operation_count > 0 and include('operation.lua')
  for _ = 1, operation_count do
    offset = run_operation(offset)
  end
  if heartbeat_type ~= NO_HEARTBEAT then
    local apply_heartbeat = include('heartbeat.lua')
    apply_heartbeat()
  end
  record = table.concat(outputs)
  call('SET', KEYS[1], record, 'PX', IDEMPOTENCY_TTL_MILLISECONDS)
end

local reply_length = #reply + 1
reply[reply_length] = record
for i = 1, counter_count do
  local c = counters[i]
  local l = c.limit
  reply[reply_length + i] = l.methods.save(c, KEYS[1 + i], times_until_full[i] or l.methods.time_until_available(l, c, l.capacity))
end
return table.concat(reply)
