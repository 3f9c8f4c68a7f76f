-- What settlements and resets record beside a counter: an algorithm.SettlementStat, and the sum of the released usage.

-- Returns the value of the statistic at key and its expiry, or 0 and nil if it has expired.
local function get_stat(key)
  local stored = call('GET', key)
  if not stored then return 0 end
  local value, expires_at = unpack_from('<dd', stored)
  if expires_at <= now then return 0 end
  return value, expires_at
end

local function set_stat(key, value, expires_at)
  call('SET', key, pack('<dd', value, expires_at), 'PX', format_milliseconds(expires_at - now))
end

local function cap_refund(l, key, refund)
  local total, expires_at = get_stat(key)
  expires_at = expires_at or now + (l.kind == FIXED_WINDOW and time_left_in_window(l, now) or l.window)
  refund = min(refund, max(l.amount - total, 0))
  set_stat(key, total + refund, expires_at)
  return refund
end

local function record_hold_time(l, key, hold_time)
  local mean, sample = get_stat(key), max(hold_time, 1)
  set_stat(key, mean == 0 and sample or mean + (sample - mean) * HOLD_TIME_WEIGHT, now + l.window)
end

local function record_release(c, key, amount)
  if amount <= 0 then return end
  local l, value = c.limit, call('GET', key)
  local released = value and unpack_from('<d', value) or 0
  local ttl = l.methods.time_until_available(l, c, l.capacity) + 2 * l.window
  call('SET', key, pack('<d', released + amount), 'PX', format_milliseconds(ttl))
end

return {get_stat = get_stat, cap_refund = cap_refund, record_hold_time = record_hold_time, record_release = record_release}
