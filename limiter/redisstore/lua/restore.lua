-- Restoring counters from workers' replicas: memstore's restore.go.

local MIN_RESTORED = 0.01

local function restore_replica(c, released_usage_key, used, debt, known_previous, replica_at)
  local l, known, stored = c.limit, used + debt, c.used + c.debt
  if c.has_other_limit or c.retained then return 0 end
  if l.kind >= SLIDING_LOG then
    if replica_at + l.window <= now + REPLICA_CLOCK_MARGIN then return 0 end
    known_previous = 0
  elseif l.kind == BUCKET then
    known = known - (max(now - replica_at, 0) + REPLICA_CLOCK_MARGIN) * l.amount / l.window
    known_previous = 0
  elseif count_boundaries(l, min(replica_at, now) - REPLICA_CLOCK_MARGIN, max(replica_at, now)) > 0 then
    return 0
  end
  if known - stored < MIN_RESTORED and known_previous - c.previous < MIN_RESTORED then return 0 end
  local value = call('GET', released_usage_key)
  local released = value and unpack_from('<d', value) or 0
  local missing = max(known - released - stored, 0)
  local missing_previous = max(known_previous - released - c.previous, 0)
  c.previous = c.previous + missing_previous
  if l.kind < SLIDING_LOG then
    local missing_used = min(missing, max(used - c.used, 0))
    c.used = c.used + missing_used
    charge(l, c, missing - missing_used)
  elseif missing > 0 then
    l.methods.restore_events(c, missing, min(replica_at, now))
  end
  return missing + missing_previous
end

return restore_replica
