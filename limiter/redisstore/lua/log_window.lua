-- A sliding log that was stored under another limit, or that retains events: package algorithm's log_window.go. Expired
-- events that are too many for one run are retained too, with a window of 0, until later runs have removed them.
--
-- The header is HEADER_FORMAT: the window in force and the highest capacity. While the log retains events,
-- RETAINED_FORMAT follows: window, expires_at, cursor and cursor_cost. cursor_cost is the cost of the events up to the
-- time cursor, which follows the start of the window.
--
-- Retained events stay in the sorted set, and in its total. So a change of window moves nothing, and a worker that
-- knows no header expires them like any others. c.used is the cost in the window, and c.retained.cost the rest.

local RETAINED_FORMAT = '<dddd'
local HEADER_SIZE = 16

local function count_events(c, from, to)
  return call('ZCOUNT', c.key, from, to)
end

local function sum_costs(c, from, to)
  local sum = 0
  for _, id in ipairs(call('ZRANGEBYSCORE', c.key, from, to)) do
    sum = sum + get_event_cost(c, id)
  end
  return sum
end

-- Returns the window, the highest capacity and the retained state, if any. Without a header, the TTL shows the window.
local function decode_header(c, header)
  if not header then
    read_newest_event(c)
    local window = now + 1000 * call('PTTL', c.key) - TTL_GRACE - (c.newest_at or now)
    return window > c.limit.window + TTL_GRACE and window or c.limit.window, c.used
  end
  local window, capacity = unpack_from(HEADER_FORMAT, header)
  if #header == HEADER_SIZE then return window, capacity end
  local retained = {}
  retained.window, retained.expires_at, retained.cursor, retained.cursor_cost = unpack_from(RETAINED_FORMAT, header, HEADER_SIZE + 1)
  return window, capacity, retained
end

-- Moves the cursor toward expired_until, the time up to which expired_count events have left the window.
local function advance_cursor(c, retained, expired_until, expired_count)
  if not c.has_costs then
    retained.cursor, retained.cursor_cost = expired_until, expired_count
    return
  end
  -- The window has grown, or a worker that knows no header has removed the events.
  if retained.cursor > expired_until or count_events(c, 1, retained.cursor) == 0 then retained.cursor, retained.cursor_cost = 0, 0 end
  local from = retained.cursor + 1
  retained.cursor = tonumber(call('ZRANGEBYSCORE', c.key, from, expired_until, 'WITHSCORES', 'LIMIT', MAX_EVENTS_PER_RUN, 1)[2]) or expired_until
  retained.cursor_cost = retained.cursor_cost + sum_costs(c, from, retained.cursor)
end

-- Notes that the cost of the retained event at the time `at` changes by delta.
local function adjust_retained(retained, at, delta)
  retained.cost = retained.cost + delta
  if at <= retained.cursor then retained.cursor_cost = retained.cursor_cost + delta end
end

-- Divides the total, which is in c.used, and removes the expired events that are not to be retained.
local function advance_retained(c, retained, capacity)
  local total, expired_until = c.used, now - c.limit.window
  if retained.expires_at <= now or retained.window <= c.limit.window then retained.window, retained.expires_at = 0, 0 end
  local expired_count = count_events(c, 1, expired_until)
  advance_cursor(c, retained, expired_until, expired_count)
  if retained.cursor == expired_until then
    c.used = max(total - retained.cursor_cost, 0)
  else -- until later runs have moved the cursor, the window's own events are read, or else count at the mean cost
    local count = count_events(c, expired_until + 1, '+inf')
    c.used = count <= MAX_EVENTS_PER_RUN and sum_costs(c, expired_until + 1, '+inf') or floor(total * count / (count + expired_count))
  end
  retained.cost, retained.window_start = total - c.used, expired_until + 1
  c.oldest_at = false

  local excess_count = max(count_events(c, 1, now - retained.window), expired_count - floor(capacity))
  local removed_ids = call('ZRANGEBYSCORE', c.key, 1, retained.cursor, 'LIMIT', 0, min(excess_count, MAX_EVENTS_PER_RUN))
  for _, id in ipairs(removed_ids) do
    adjust_retained(retained, retained.cursor, -get_event_cost(c, id))
    set_event_cost(c, id, 0)
  end
  if retained.window > 0 or #removed_ids < expired_count then
    c.retained = retained
  else
    c.used = c.used + retained.cost
  end
end

-- Does what memstore's loadLog does. Returns false if the log retains nothing, and the caller must expire its events.
local function adopt_limit(c, header, has_expiry_backlog)
  local window, capacity, retained = decode_header(c, header)
  c.has_other_limit = window ~= c.limit.window
  local is_shortened = c.limit.window < window and read_newest_event(c)
  if is_shortened or has_expiry_backlog then retained = retained or {window = 0, expires_at = 0, cursor = 0, cursor_cost = 0} end
  if is_shortened then
    retained.window = max(retained.window, window)
    retained.expires_at = max(retained.expires_at, c.newest_at + window)
  end
  capacity = max(capacity, c.limit.capacity)
  c.header, c.stored_header = pack(HEADER_FORMAT, c.limit.window, capacity), header
  if retained then advance_retained(c, retained, capacity) end
  return retained ~= nil
end

-- Frees id for a new event.
local function anonymize_retained(c, id)
  local score = call('ZSCORE', c.key, id)
  if not score or tonumber(score) >= c.retained.window_start then return end
  call('ZADD', c.key, score, id .. score)
  set_event_cost(c, id .. score, get_event_cost(c, id))
  set_event_cost(c, id, 0)
end

local function save_header(c)
  local header, retained = c.header, c.retained
  if retained then header = header .. pack(RETAINED_FORMAT, retained.window, retained.expires_at, retained.cursor, retained.cursor_cost) end
  if header == c.stored_header then return end
  if c.stored_header then call('ZREM', c.key, c.stored_header) end
  call('ZADD', c.key, '0', header)
end

return {adopt_limit = adopt_limit, adjust_retained = adjust_retained, anonymize_retained = anonymize_retained, save_header = save_header}
