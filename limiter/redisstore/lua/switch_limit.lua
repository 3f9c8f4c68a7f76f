-- Package algorithm's switch_limit.go. c.retained is nil, or one table with a limit, a state and expires_at.

local function has_same_windows(a, b)
  return a.kind == b.kind and a.window == b.window and a.is_calendar == b.is_calendar
end

local function equal(a, b)
  return has_same_windows(a, b) and a.amount == b.amount and a.capacity == b.capacity and a.origin == b.origin
end

local function copy_state(s)
  return {used = s.used, previous = s.previous, debt = s.debt, at = s.at}
end

local function extend_expiry(retained)
  retained.expires_at = max(retained.expires_at or 0, retained.at + time_until_available(retained, retained, retained.capacity))
end

local function adjust_retained(c, delta, charged_at)
  local retained = c.retained
  if delta > 0 and retained.is_calendar == 0 then delta = min(delta, max(retained.capacity - retained.used, 0)) end
  adjust(retained, retained, delta, charged_at)
  if delta > 0 and retained.kind == BUCKET and retained.capacity > c.limit.capacity then extend_expiry(retained) end
end

-- Changes the state of c from the limit `from` to its own. c.retained has been advanced to now.
local function switch_limit(from, c)
  local to, retained = c.limit, c.retained

  local function usage(l, s)
    return l.capacity - balance(l, s)
  end

  local function convert_state(source, s)
    if not has_same_windows(source, to) then
      if source.kind == SLIDING_WINDOW then s.used = s.used + weigh_previous(source, s) end
      s.previous = 0
    end
    local total = s.used + s.debt
    if to.is_calendar == 1 then
      s.used, s.debt = total, 0
      return
    end
    local used = min(total, to.capacity)
    if to.kind == FIXED_WINDOW then used = max(used, s.used) end
    s.used = used
    s.debt = min(s.debt, total - used, to.max_debt)

    local is_smaller = to.capacity < source.capacity or to.amount * source.window < source.amount * to.window
    if not is_smaller and has_same_windows(source, to) then return end
    s.debt = min(s.debt, max(to.amount - 1, 0))
    if to.kind == SLIDING_WINDOW then
      s.debt = 0
      s.previous = min(s.previous, to.capacity)
      if total > to.capacity - 1 then
        s.used = max(to.capacity - 1, 0)
        s.previous = max(s.previous, 1)
      end
    end
  end

  local function convert_at(at)
    local converted = copy_state(c)
    advance(from, converted, at)
    convert_state(from, converted)
    advance(to, converted, now)
    return converted
  end

  local function convert_since()
    if to.changed_at >= c.at then return convert_at(min(to.changed_at, now)) end
    local earliest, latest = convert_at(c.at), convert_at(now)
    return balance(to, latest) > balance(to, earliest) and latest or earliest
  end

  local function inherit_retained(s)
    if not retained or retained.window ~= to.window then return end
    if retained.is_calendar == 1 and to.is_calendar == 1 and retained.origin ~= to.origin then return end
    if to.kind ~= BUCKET and has_same_windows(retained, to) then
      s.used, s.previous, s.debt = retained.used, retained.previous, retained.debt
      convert_state(retained, s)
      if retained.capacity <= to.capacity then c.retained = nil end
      return
    end
    local inherited = min(usage(retained, retained) - usage(to, s), balance(to, s))
    if from.window == to.window then inherited = min(inherited, to.capacity - from.capacity) end
    s.used = s.used + max(inherited, 0)
  end

  local function outranks(a, b)
    if not b then return true end
    if a.window == b.window then return usage(a, a) >= usage(b, b) end
    return a.window > b.window or a.window == to.window and usage(a, a) > to.capacity
  end

  local outgoing = from
  outgoing.used, outgoing.previous, outgoing.debt, outgoing.at = c.used, c.previous, c.debt, c.at
  advance(from, outgoing, now)
  local s
  if retained and equal(retained, to) then
    s = retained
    c.retained = nil
  else
    s = convert_since()
    inherit_retained(s)
  end
  c.used, c.previous, c.debt, c.at = s.used, s.previous, s.debt, s.at

  local is_same_state = outgoing.used == c.used and outgoing.previous == c.previous and outgoing.debt == c.debt
  local is_derivable = from.kind ~= BUCKET and has_same_windows(from, to) and (from.capacity <= to.capacity or is_same_state)
  if is_derivable or time_until_available(from, outgoing, from.capacity) == 0 then return end
  if outranks(outgoing, c.retained) then c.retained = outgoing end
  extend_expiry(c.retained)
end

return {equal = equal, copy_state = copy_state, adjust_retained = adjust_retained, switch_limit = switch_limit}
