-- A counter that was stored under another limit, or with retained usage. counter.lua describes the stored sections.

local switch = include('switch_limit.lua')

local function pack_limit(l)
  return pack(LIMIT_FORMAT, l.kind, l.is_calendar, l.amount, l.capacity, l.window, l.origin)
end

-- Returns the limit at offset in value, with max_debt in proportion to that of requested, and the next offset.
local function unpack_limit(requested, value, offset)
  local kind, is_calendar, amount, capacity, window, origin, next_offset = unpack_from(LIMIT_FORMAT, value, offset)
  return {
    kind = kind, is_calendar = is_calendar, amount = amount, capacity = capacity, window = window, origin = origin,
    max_debt = requested.max_debt / requested.amount * amount, methods = requested.methods, packed = value:sub(offset, next_offset - 1),
  }, next_offset
end

-- Reads sections 2 and 3, which start at offset in value, into c. Returns the limit that c was written under.
local function decode_sections(c, value, offset)
  local l, stored_limit = c.limit, nil
  if offset > #value then
    -- The limit is unknown, but it was large enough for the usage.
    stored_limit = unpack_limit(l, l.packed, 1)
    local peak = max(c.used, c.previous)
    if l.kind ~= FIXED_WINDOW and peak > l.capacity + TOLERANCE then
      stored_limit.amount = l.amount * peak / l.capacity
      stored_limit.max_debt = l.max_debt * peak / l.capacity
      stored_limit.capacity = peak
      stored_limit.packed = pack_limit(stored_limit)
    end
    return stored_limit
  end
  stored_limit, offset = unpack_limit(l, value, offset)
  if offset <= #value then
    local used, previous, debt
    c.used, c.previous, c.debt, offset = unpack_from(USAGE_FORMAT, value, offset)
    used, previous, debt, offset = unpack_from(USAGE_FORMAT, value, offset)
    c.retained, offset = unpack_limit(l, value, offset)
    c.retained.used, c.retained.previous, c.retained.debt = used, previous, debt
    c.retained.expires_at = unpack_from('<d', value, offset)
  end
  return stored_limit
end

-- Advances the retained usage, then does what storedCounter.adoptLimit does.
local function adopt_limit(c, stored_limit)
  if c.retained and c.retained.expires_at <= now then c.retained = nil end
  if c.retained then
    c.retained.at = c.at
    advance(c.retained, c.retained, now)
  end
  if switch.equal(stored_limit, c.limit) then return end
  c.has_other_limit = true
  if c.limit.is_stale and c.limit.capacity <= stored_limit.capacity then
    local advanced = switch.copy_state(c)
    advance(stored_limit, advanced, now)
    if stored_limit.capacity - balance(stored_limit, advanced) > 0 then
      c.limit = stored_limit
      c.keeps_stored_limit = true
      return
    end
  end
  switch.switch_limit(stored_limit, c)
end

return {decode_sections = decode_sections, adopt_limit = adopt_limit, adjust_retained = switch.adjust_retained}
