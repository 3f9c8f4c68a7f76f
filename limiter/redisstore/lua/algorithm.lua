-- Package algorithm's limit.go and state.go, with the same names and order of floating-point operations.
-- l is a limit and s a state; one table may be both. Times are in microseconds, which a double holds exactly.

local min, max, ceil, floor, fmod, exp = math.min, math.max, math.ceil, math.floor, math.fmod, math.exp
local pack, unpack_from, call = struct.pack, struct.unpack, redis.call

local TOLERANCE = 1e-9
local MAX_WAIT = 100 * 365 * 24 * 3600 * 1e6

local server_time = call('TIME')
local now = server_time[1] * 1e6 + server_time[2]

-- The last argument and result of format_milliseconds. In a batch, all admitting logs and new counters of a rule get one TTL.
local formatted_micros, formatted_ttl

-- Formats a TTL. Redis rejects a fraction, and Lua would write a large number with an exponent. '%d' is the faster
-- format, but overflows at 2^31 on a 32-bit server.
local function format_milliseconds(micros)
  if micros ~= formatted_micros then
    local milliseconds = ceil(micros / 1000)
    formatted_micros, formatted_ttl = micros, string.format(milliseconds < 2 ^ 31 and '%d' or '%.0f', milliseconds)
  end
  return formatted_ttl
end

local function round_up(micros)
  if micros <= 0 then return 0 end
  return micros < MAX_WAIT and ceil(micros) or MAX_WAIT
end

local function time_left_in_window(l, t)
  local offset = fmod(t - l.origin, l.window)
  if offset < 0 then return -offset end
  return l.window - offset
end

local function count_boundaries(l, from, to)
  local since_first_boundary = to - from - time_left_in_window(l, from)
  if since_first_boundary < 0 then return 0 end
  return 1 + floor(since_first_boundary / l.window)
end

local function rotate_window(l, s, boundary_count)
  s.previous = s.used
  if boundary_count > 1 then
    s.previous = min(max(s.debt - (boundary_count - 2) * l.amount, 0), l.amount)
  end
  s.debt = max(s.debt - (boundary_count - 1) * l.amount, 0)
  s.used = min(s.debt, l.amount)
  s.debt = s.debt - s.used
end

local function reduce_usage(s, amount)
  if amount <= s.debt then
    s.debt = s.debt - amount
    return 0
  end
  amount = amount - s.debt
  s.debt = 0
  if amount <= s.used then
    s.used = s.used - amount
    return 0
  end
  amount = amount - s.used
  s.used = 0
  return amount
end

local function advance(l, s, to)
  local from = s.at
  if to > from then s.at = to end
  if s.debt > 0 then -- normalizeDebt
    local moved = 0
    if l.is_calendar == 1 then
      moved = s.debt
    elseif l.kind ~= BUCKET then
      moved = min(s.debt, max(l.amount - s.used, 0))
    end
    s.used = s.used + moved
    s.debt = min(s.debt - moved, l.max_debt)
  end
  if l.kind ~= BUCKET then
    local boundary_count = count_boundaries(l, from, s.at)
    if boundary_count > 0 then rotate_window(l, s, boundary_count) end
    return 0
  end
  if s.used > l.capacity then s.used = l.capacity end
  return reduce_usage(s, (s.at - from) * l.amount / l.window)
end

local function weigh_previous(l, s)
  return s.previous * time_left_in_window(l, s.at) / l.window
end

local function balance(l, s)
  local result = l.capacity - s.used - s.debt
  if l.kind == SLIDING_WINDOW and s.previous > 0 then result = result - weigh_previous(l, s) end
  return result
end

local function charge(l, s, amount)
  local available = l.capacity - s.used
  if amount <= available + TOLERANCE or l.is_calendar == 1 then
    s.used = s.used + amount
    return
  end
  available = max(available, 0)
  s.used = s.used + available
  s.debt = min(s.debt + (amount - available), l.max_debt)
end

local function adjust(l, s, delta, charged_at)
  local boundary_count = l.kind == BUCKET and 0 or count_boundaries(l, charged_at, s.at)
  if delta < 0 and boundary_count == 0 then
    return reduce_usage(s, -delta)
  elseif delta < 0 and boundary_count == 1 then
    s.previous = max(s.previous + delta, 0)
  elseif delta > 0 and (boundary_count == 0 or l.is_calendar == 0) then
    charge(l, s, delta)
  end
  return 0
end

local function time_until_available(l, s, cost)
  local deficit = cost - balance(l, s)
  if deficit <= TOLERANCE then return 0 end
  if l.kind == BUCKET then return round_up((deficit - TOLERANCE / 2) * l.window / l.amount) end
  s = {used = s.used, previous = s.previous, debt = s.debt, at = s.at}
  local elapsed = 0
  while true do
    local time_left = time_left_in_window(l, s.at)
    local surplus = l.amount - s.used - s.debt - cost
    if surplus >= -TOLERANCE then
      if l.kind == FIXED_WINDOW or s.previous <= 0 then return elapsed end
      return elapsed + round_up(time_left - (max(surplus, 0) + TOLERANCE / 2) * l.window / s.previous)
    end
    if s.used == 0 and s.debt == 0 then return elapsed + time_left end
    elapsed = elapsed + time_left
    s.at = s.at + time_left
    rotate_window(l, s, 1)
  end
end
