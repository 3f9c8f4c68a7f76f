-- Demand tables: memstore's demand_table.go.

-- Reads the worker's demand from the input, and returns the fleet's.
local function merge_demand_table(key)
  local decay, entry_count
  decay, entry_count, offset = unpack_from('<dI', input, offset)
  local by_id, stored = {}, call('GET', key)
  if stored then
    local decay_factor = exp(-max(now - unpack_from('<d', stored), 0) / decay)
    for entry_offset = 9, #stored, 24 do
      local id, demand, weight = unpack_from('<ddd', stored, entry_offset)
      by_id[id] = {id = id, demand = demand * decay_factor, weight = weight}
    end
  end
  for _ = 1, entry_count do
    local id, demand, weight
    id, demand, weight, offset = unpack_from('<ddd', input, offset)
    if not is_retry then
      by_id[id] = {id = id, demand = demand + (by_id[id] and by_id[id].demand or 0), weight = weight}
    end
  end
  local entries = {}
  for _, entry in pairs(by_id) do
    if entry.demand >= MIN_DEMAND then entries[#entries + 1] = entry end
  end
  table.sort(entries, function(a, b) -- compareDemandEntries
    if (a.weight == 0) ~= (b.weight == 0) then return a.weight == 0 end
    if a.demand ~= b.demand then return a.demand > b.demand end
    return a.id < b.id
  end)
  local packed = {}
  for i = 1, min(#entries, MAX_DEMAND_ENTRIES) do
    packed[i] = pack('<ddd', entries[i].id, entries[i].demand, entries[i].weight)
  end
  local encoded = table.concat(packed)
  call('SET', key, pack('<d', now) .. encoded, 'PX', format_milliseconds(DEMAND_TTL_FACTOR * decay))
  return pack('<I', #packed) .. encoded
end

return merge_demand_table
