-- Operations: memstore's operation.go.

local OPERAND_FORMAT = '<IBBBBdd'

local settlement

-- Runs the operation at offset in the input, appends its results to outputs, and returns the next offset.
local function run_operation(offset)
  local op_type, event_id, charged_at, dedup_ttl, operand_count
  op_type, event_id, charged_at, dedup_ttl, operand_count, offset = unpack_from('<Bc8ddI', input, offset)
  local is_spend = op_type == SPEND
  if is_spend then charged_at = now end
  local is_granted = not is_spend or is_abandoned == 0
  if dedup_ttl > 0 and not call('SET', next_key(), '1', 'NX', 'PX', format_milliseconds(dedup_ttl)) then is_granted = false end

  -- The verdict must be final before the first operand is applied. The next loop tests that one, so this one tests the others.
  for i = 2, is_spend and operand_count or 0 do
    local index, mode, _, _, _, cost, reserve = unpack_from(OPERAND_FORMAT, input, offset + (i - 1) * OPERAND_SIZE)
    local c = counters[index + 1]
    if mode == ENFORCED and cost + reserve > c.limit.methods.balance(c.limit, c) + TOLERANCE then is_granted = false end
  end

  local output_count = #outputs
  for i = 1, operand_count do
    local index, mode, is_failure_refund, is_slot_release, records_release, cost, reserve
    index, mode, is_failure_refund, is_slot_release, records_release, cost, reserve, offset = unpack_from(OPERAND_FORMAT, input, offset)
    local c = counters[index + 1]
    local l = c.limit
    local methods = l.methods
    local stat_key = (is_failure_refund == 1 or l.kind == CONCURRENCY) and next_key()
    local released_usage_key = records_release == 1 and next_key()

    local required, retry_after, applied = cost + reserve, false, 0
    if is_spend and required > methods.balance(l, c) + TOLERANCE then
      retry_after = methods.time_until_available(l, c, min(required, l.capacity))
      if mode == ENFORCED then is_granted = false end
    end
    if released_usage_key or stat_key and (retry_after or not is_spend) then settlement = settlement or include('settlement.lua') end

    if is_granted then
      if released_usage_key then
        settlement.record_release(c, released_usage_key, op_type == RESET and c.used + c.debt + c.previous or -cost)
      end
      if op_type == RESET then
        applied = methods.balance(l, c) - l.capacity -- getUnclampedUsage, negated
        local larger = l.kind < SLIDING_LOG and c.retained
        if larger and larger.window == l.window and larger.capacity > l.capacity then
          applied = min(applied, balance(larger, larger) - larger.capacity)
        end
        methods.reset(c)
      elseif cost ~= 0 and (not retry_after or mode == FORCED) then
        applied = is_failure_refund == 1 and -settlement.cap_refund(l, stat_key, -cost) or cost
        local change = applied ~= 0 and methods.adjust(c, applied, event_id, charged_at, mode == UNREPORTED)
        if is_slot_release == 1 then
          applied = change
          if change ~= 0 then settlement.record_hold_time(l, stat_key, now - charged_at) end
        end
      end
    end

    local remaining, time_until_full = methods.balance(l, c), methods.time_until_available(l, c, l.capacity)
    times_until_full[index + 1] = time_until_full
    if retry_after then
      local mean_hold_time = l.kind == CONCURRENCY and settlement.get_stat(stat_key) or 0
      outputs[output_count + i] = pack('<Bddddd', 1, remaining, time_until_full, applied, retry_after, mean_hold_time)
    else
      outputs[output_count + i] = pack('<Bddd', 0, remaining, time_until_full, applied)
    end
  end
  outputs[output_count + operand_count + 1] = is_granted and '\1' or '\0'
  return offset
end

return run_operation
