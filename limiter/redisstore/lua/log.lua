-- Sliding logs and concurrency slots: algorithm.Log, with the same methods as counter.lua.
--
-- One sorted set holds the ID of each event, scored by its time. Negative scores hold the member 'total', and a
-- member 'cost' .. ID for each event whose cost is not 1. c.has_costs says that there may be such a member. A sliding
-- log also has a header, with the score 0, which log_window.lua describes.
--
-- Commands are most of the cost, so c caches what they return. stored_total is false if the set does not exist, and
-- oldest_at and newest_at are false if they are unknown. Constant arguments are strings, which Redis need not format.

local NO_EVENT_ID = '\0\0\0\0\0\0\0\0'

local HEADER_FORMAT = '<dd'
-- Each event with a cost takes its own commands. This bounds the events of a log that one run removes, to a few
-- milliseconds, and is above the 512 that one batch can add.
local MAX_EVENTS_PER_RUN = 1000

-- It is set once a sliding log has a header other than that of the requested limit, or too many expired events.
local log_window

local now_score = string.format('%.0f', now)

local function get_event_cost(c, id)
  return c.has_costs and -(call('ZSCORE', c.key, 'cost' .. id) or -1) or 1
end

-- A cost of 0 removes the event.
local function set_event_cost(c, id, cost)
  if cost ~= 0 and cost ~= 1 then
    call('ZADD', c.key, -cost, 'cost' .. id)
    c.has_costs = true
  elseif c.has_costs then
    call('ZREM', c.key, 'cost' .. id)
  end
  if cost == 0 then
    call('ZREM', c.key, id)
    c.oldest_at, c.newest_at = false, false
  end
end

-- Returns the ID of the newest event, or nil, and sets c.newest_at.
local function read_newest_event(c)
  local newest = call('ZREVRANGEBYSCORE', c.key, '+inf', '1', 'WITHSCORES', 'LIMIT', '0', '1')
  c.newest_at = tonumber(newest[2]) or false
  return newest[1]
end

local function reset(c)
  if c.stored_total then call('DEL', c.key) end
  c.used, c.stored_total, c.oldest_at, c.newest_at = 0, false, false, false
  if c.header then c.retained, c.stored_header = nil, nil end
end

local function load(l, key)
  local c = {limit = l, key = key, used = 0, previous = 0, debt = 0, stored_total = false, oldest_at = false, newest_at = false}
  local is_sliding = l.kind == SLIDING_LOG
  if is_sliding and not l.header then l.header = pack(HEADER_FORMAT, l.window, l.capacity) end
  local first = call('ZRANGE', key, '0', is_sliding and '2' or '1', 'WITHSCORES')
  if not first[1] then return c end
  local header = first[4] == '0' and first[3]
  local next_score = tonumber(first[header and 6 or 4]) or 0
  if first[1] == 'total' and next_score > 0 then
    c.used = -first[2]
    c.oldest_at = min(next_score, now)
  else
    c.used = -(call('ZSCORE', key, 'total') or 0)
    c.has_costs = true
    header = is_sliding and call('ZRANGEBYSCORE', key, '0', '0')[1]
  end
  c.stored_total = c.used
  local future_ids = call('ZRANGEBYSCORE', key, '(' .. now_score, '+inf')
  for i = 1, #future_ids do
    call('ZADD', key, now_score, future_ids[i]) -- the clock of a promoted Redis replica may be behind
  end
  local expired_ids = c.has_costs and call('ZRANGEBYSCORE', key, '1', now - l.window, 'LIMIT', '0', MAX_EVENTS_PER_RUN + 1)
  local has_expiry_backlog = expired_ids and #expired_ids > MAX_EVENTS_PER_RUN
  if is_sliding and (header ~= l.header or has_expiry_backlog) then
    log_window = log_window or include('log_window.lua')
    local is_expiry_done = log_window.adopt_limit(c, header, has_expiry_backlog)
    if is_expiry_done then return c end
  end
  if expired_ids then
    for _, id in ipairs(expired_ids) do
      c.used = c.used - get_event_cost(c, id)
      set_event_cost(c, id, 0)
    end
  elseif c.oldest_at + l.window <= now then
    c.used = c.used - call('ZREMRANGEBYSCORE', key, '1', now - l.window)
    c.oldest_at = false
  end
  return c
end

-- Adds a positive cost to the event id. If there is none, it is created at the time `at`.
local function add_cost(c, id, cost, at)
  local score = at == now and now_score or at
  c.used = c.used + cost
  if c.retained then log_window.anonymize_retained(c, id) end
  if not c.stored_total then
    local total_score = cost == 1 and '-1' or -cost
    if c.limit.header and not c.header then
      call('ZADD', c.key, score, id, '0', c.limit.header, total_score, 'total')
    else
      call('ZADD', c.key, score, id, total_score, 'total')
    end
    c.stored_total, c.oldest_at, c.newest_at = c.used, at, at
  elseif call('ZADD', c.key, 'NX', score, id) == 1 then
    c.oldest_at = c.oldest_at and min(c.oldest_at, at)
    c.newest_at = at == now and now
  else
    cost = get_event_cost(c, id) + cost
  end
  set_event_cost(c, id, cost)
end

-- Adds a negative delta to the event id, and returns the change of its cost.
local function refund_event(c, id, delta)
  local score = call('ZSCORE', c.key, id)
  if not score then return 0 end
  local cost = get_event_cost(c, id)
  delta = max(delta, -cost)
  if c.retained and tonumber(score) < c.retained.window_start then
    log_window.adjust_retained(c.retained, tonumber(score), delta)
  else
    c.used = c.used + delta
  end
  set_event_cost(c, id, cost + delta)
  return delta
end

-- The event with ID 0 stands for all the events that were lost.
local function restore_events(c, cost, at)
  add_cost(c, NO_EVENT_ID, cost, at)
end

-- A log's report is the events of an outage, as one event at the time of the oldest.
local function apply_report(c, spent, _, _, reported_at)
  if spent > 0 and reported_at + c.limit.window > now then restore_events(c, spent, min(reported_at, now)) end
end

local function get_balance(l, c)
  return l.capacity - c.used
end

local function compute_wait(l, c, cost)
  local available = l.capacity - c.used
  if cost <= available + TOLERANCE then return 0 end
  if cost < l.capacity then
    if c.oldest_at and not c.has_costs and cost <= available + 1 + TOLERANCE then return c.oldest_at + l.window - now end
    -- Every event frees at least 1.
    local scan_count = min(ceil(cost - available), MAX_SCANNED_EVENTS)
    local window_start = c.retained and c.retained.window_start or 1
    local scanned = call('ZRANGEBYSCORE', c.key, window_start, '+inf', 'WITHSCORES', 'LIMIT', '0', scan_count)
    for i = 1, #scanned, 2 do
      available = available + get_event_cost(c, scanned[i])
      if cost <= available + TOLERANCE then return scanned[i + 1] + l.window - now end
    end
    local rank = call('ZCOUNT', c.key, '-inf', window_start - 1) + #scanned / 2 + min(ceil(cost - available - TOLERANCE), 2 ^ 30) - 1
    local at = call('ZRANGE', c.key, rank, rank, 'WITHSCORES')[2]
    if at then return at + l.window - now end
  end
  if not c.newest_at then read_newest_event(c) end
  return c.newest_at and c.newest_at + l.window - now or 0
end

local function adjust_log(c, delta, event_id)
  if event_id == NO_EVENT_ID then -- RefundNewest
    local id = read_newest_event(c)
    while delta < 0 and id do
      delta = delta - refund_event(c, id, delta)
      id = read_newest_event(c)
    end
    return
  end
  if delta < 0 then return refund_event(c, event_id, delta) end
  add_cost(c, event_id, delta, now)
  return delta
end

local function save(c, key, time_until_full)
  local oldest_at, retained = c.oldest_at, c.retained
  if c.stored_total and not oldest_at then
    oldest_at = tonumber(call('ZRANGEBYSCORE', key, retained and retained.window_start or '1', '+inf', 'WITHSCORES', 'LIMIT', '0', '1')[2])
  end
  if oldest_at or retained and read_newest_event(c) then
    local total, ttl = c.used, time_until_full
    if retained then total, ttl = total + retained.cost, max(ttl, retained.expires_at - now) end
    if total ~= c.stored_total then call('ZADD', key, -total, 'total') end
    if c.header then log_window.save_header(c) end
    call('PEXPIRE', key, format_milliseconds(ttl + TTL_GRACE))
  else
    reset(c)
  end
  return pack('<dddddBB', c.used, 0, 0, oldest_at or now, 0, 0, 0)
end

return {
  load = load, apply_report = apply_report, balance = get_balance, time_until_available = compute_wait, adjust = adjust_log,
  reset = reset, save = save, restore_events = restore_events,
}
