-- Buckets and windows: memstore's storedCounter. A counter c is a state with a limit. It starts with eight fields,
-- because a ninth doubles the size of its table.
--
-- The stored value has up to three sections:
--   1. STATE_FORMAT: used, previous, at, debt, overflow_refill, pending_refund, demand.
--   2. LIMIT_FORMAT: kind, is_calendar, amount, capacity, window, origin.
--   3. If usage is retained: the counter's own USAGE_FORMAT, then the retained USAGE_FORMAT, LIMIT_FORMAT and expires_at.
-- Workers that know only section 1 read it alone and write it back alone. So with section 3, section 1 repeats
-- whichever usage is higher.

local STATE_FORMAT = '<dddffff'
local LIMIT_FORMAT = '<BBdddd'
local USAGE_FORMAT = '<ddf'
local LIMIT_SIZE = 34
-- VALUE_FORMAT is STATE_FORMAT, then the other sections as one string.
local VALUE_FORMAT = '<dddffffc0'
-- The fraction of the capacity in memstore's baseOverflowRefill.
local BASE_OVERFLOW = 1.25 * MAX_UNREPORTED_FRACTION

-- It is set once a counter has a stored limit other than the requested one, or retained usage.
local limit_change

local function reset(c)
  c.used, c.previous, c.debt, c.at = 0, 0, 0, now
  c.overflow_refill = BASE_OVERFLOW * c.limit.capacity
  c.pending_refund, c.demand, c.retained = 0, 0, nil
end

-- Reads the counter, then does what storedCounter.advance does.
local function load(l, key, attempted)
  local value = call('GET', key)
  if not value then
    return {
      limit = l, used = 0, previous = 0, debt = 0, at = now, overflow_refill = BASE_OVERFLOW * l.capacity, pending_refund = 0,
      demand = attempted,
    }
  end
  local used, previous, at, debt, overflow_refill, pending_refund, demand, limit_offset = unpack_from(STATE_FORMAT, value)
  local c = {
    limit = l, used = used, previous = previous, debt = debt, at = at, overflow_refill = overflow_refill, pending_refund = pending_refund,
    demand = demand,
  }
  local stored_limit = l
  if value:sub(limit_offset) ~= l.packed then
    limit_change = limit_change or include('limit_change.lua')
    stored_limit = limit_change.decode_sections(c, value, limit_offset)
  end
  if at > now then
    if stored_limit.kind ~= BUCKET and count_boundaries(stored_limit, now, at) > 0 then
      at = at - ceil((at - now) / stored_limit.window) * stored_limit.window
    end
    at = min(at, now)
    c.at = at
  end
  c.demand = demand * exp(-(now - at) / DEMAND_DECAY) + attempted
  if pending_refund > 0 and stored_limit.kind ~= BUCKET and count_boundaries(stored_limit, at, now) > 0 then c.pending_refund = 0 end
  if stored_limit ~= l then
    limit_change.adopt_limit(c, stored_limit)
    l = c.limit
  end

  local busy_overflow = min(SYNC_INTERVAL * l.amount / l.window, c.demand * SYNC_INTERVAL / DEMAND_DECAY)
  c.overflow_refill = min(overflow_refill + advance(l, c, now), BASE_OVERFLOW * l.capacity + busy_overflow)
  return c
end

local function apply_report(c, spent, spent_previous, refilled, reported_at, no_debt)
  local l = c.limit
  if l.kind == BUCKET then
    refilled = min(refilled, c.overflow_refill)
    spent = spent - refilled
    c.overflow_refill = c.overflow_refill - refilled
  else
    local boundary_count = count_boundaries(l, reported_at, c.at)
    if boundary_count == 1 then
      spent, spent_previous = 0, spent
    elseif boundary_count > 1 then
      spent, spent_previous = 0, 0
    end
    local fitting = min(spent_previous, max(l.amount - c.previous, 0))
    c.previous = c.previous + fitting
    if not no_debt and l.is_calendar == 0 then spent = spent + (spent_previous - fitting) end
  end
  local refunded = min(spent, c.pending_refund)
  spent = spent - refunded
  c.pending_refund = c.pending_refund - refunded
  if c.retained then limit_change.adjust_retained(c, spent, c.at) end
  if no_debt and l.is_calendar == 0 then spent = min(spent, max(l.capacity - c.used, 0)) end
  charge(l, c, spent)
end

local function adjust_counter(c, delta, _, charged_at, is_unreported)
  if c.retained then limit_change.adjust_retained(c, delta, charged_at) end
  local excess_refund = adjust(c.limit, c, delta, charged_at)
  if is_unreported then
    local max_pending = max(INITIAL_BUDGET_FRACTION * c.limit.capacity, c.pending_refund, excess_refund)
    c.pending_refund = min(c.pending_refund + excess_refund, max_pending)
  end
end

-- Writes the counter, and returns its part of the reply.
local function save(c, key, time_until_full)
  local l, retained = c.limit, c.retained
  local ttl = time_until_full -- computeTTL
  if l.kind == BUCKET then ttl = ttl + round_up((BASE_OVERFLOW * l.capacity - c.overflow_refill) * l.window / l.amount) end
  if c.pending_refund > 0 then ttl = max(ttl, l.window) end

  local highest, sections = c, l.packed
  local output = pack('<dddddBB', c.used, c.previous, c.debt, c.at, c.demand, c.keeps_stored_limit and 1 or 0, retained and 1 or 0)
  if c.keeps_stored_limit then output = output .. l.packed .. pack('<d', l.max_debt) end
  if retained then
    ttl = max(ttl, retained.expires_at - c.at)
    if retained.window == l.window and retained.used + retained.previous > c.used + c.previous then highest = retained end
    sections = sections .. pack(USAGE_FORMAT, c.used, c.previous, c.debt) .. pack(USAGE_FORMAT, retained.used, retained.previous, retained.debt)
      .. retained.packed .. pack('<d', retained.expires_at)
    output = output .. retained.packed
      .. pack('<dddddd', retained.max_debt, retained.used, retained.previous, retained.debt, retained.at, retained.expires_at)
  end
  local value = pack(VALUE_FORMAT, highest.used, highest.previous, c.at, highest.debt, c.overflow_refill, c.pending_refund, c.demand, sections)
  call('SET', key, value, 'PX', format_milliseconds(ttl + TTL_GRACE))
  return output
end

return {
  load = load, apply_report = apply_report, balance = balance, time_until_available = time_until_available, adjust = adjust_counter,
  reset = reset, save = save,
}
