-- Heartbeats: memstore's membership.go. Both functions read the input and append to outputs.

local function update_membership()
  local members_key = next_key()
  local inbox_key = next_key()
  local worker, message_count
  worker, message_count, offset = unpack_from('<c8I', input, offset)
  if heartbeat_type == LEAVING then
    call('ZREM', members_key, worker)
  else
    call('ZADD', members_key, now, worker)
  end
  call('ZREMRANGEBYSCORE', members_key, '-inf', now - MEMBER_TTL)
  call('ZREMRANGEBYSCORE', members_key, now + MEMBER_TTL + 1, '+inf')
  call('PEXPIRE', members_key, format_milliseconds(MEMBER_TTL))
  for _ = 1, message_count do
    local recipient_key = next_key()
    local payload
    payload, offset = unpack_from('<Ic0', input, offset)
    call('RPUSH', recipient_key, payload)
    call('PEXPIRE', recipient_key, format_milliseconds(MEMBER_TTL))
  end
  local inbox = call('LRANGE', inbox_key, 0, -1)
  if #inbox > 0 then call('DEL', inbox_key) end
  outputs[#outputs + 1] = pack('<II', call('ZCARD', members_key), #inbox)
  for _, payload in ipairs(inbox) do
    outputs[#outputs + 1] = pack('<I', #payload) .. payload
  end
end

local function exchange_hints()
  local key = next_key()
  local since, hint_count
  since, hint_count, offset = unpack_from('<dI', input, offset)
  local received = since == 0 and call('ZREVRANGE', key, 0, -1)
    or call('ZREVRANGEBYSCORE', key, now, since, 'LIMIT', 0, MAX_HINTS_PER_HEARTBEAT)
  outputs[#outputs + 1] = pack('<I', #received) .. table.concat(received)
  for _ = 1, hint_count do
    local hint
    hint, offset = unpack_from('c8', input, offset)
    call('ZADD', key, now, hint)
  end
  if hint_count > 0 then call('ZREMRANGEBYRANK', key, 0, -MAX_LOW_BALANCE_HINTS - 1) end
  call('PEXPIRE', key, IDEMPOTENCY_TTL_MILLISECONDS)
end

return function()
  update_membership()
  exchange_hints()
end
