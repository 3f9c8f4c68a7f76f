-- Stores the highest record of each banned subject, and returns the changes after a cursor. It is a script of its own.
--
-- KEYS: the records by ID, the IDs by sequence number, the IDs by expiry, and the epoch.
-- ARGV: the cursor's epoch and sequence number, the page size, the maximum record count, and then records as JSON.
-- Reply: the next cursor's epoch and sequence number, '1' if more changes follow, and then records.
local records_key, sequence_key, expiry_key, epoch_key = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local page_size, max_records = tonumber(ARGV[3]), tonumber(ARGV[4])
local reply = { '0', '0', '0' }

-- Lua's default conversion keeps only 14 digits.
local function format_integer(number) return string.format('%.0f', number) end

-- The order of bans.Record.Compare.
local function compare_records(a, b)
  if a.lifted ~= b.lifted then return a.lifted - b.lifted end
  return a.expires - b.expires
end

local function store_records()
  local time = redis.call('TIME')
  local now = time[1] * 1000000 + time[2]
  -- Sequence numbers follow the clock, so they keep growing after a failover has lost the latest ones.
  local sequence = math.max(now, tonumber(redis.call('ZREVRANGE', sequence_key, 0, 0, 'WITHSCORES')[2] or 0))
  local reset_at = 0
  for i = 5, #ARGV do
    local record = cjson.decode(ARGV[i])
    local stored = redis.call('HGET', records_key, record.id)
    local order = stored and compare_records(record, cjson.decode(stored)) or 1
    if order < 0 then
      reply[#reply + 1] = stored
    elseif order > 0 and record.reset > now then
      sequence = sequence + 1
      reset_at = math.max(reset_at, record.reset)
      redis.call('HSET', records_key, record.id, ARGV[i])
      redis.call('ZADD', sequence_key, format_integer(sequence), record.id)
      redis.call('ZADD', expiry_key, format_integer(record.expires), record.id)
    end
  end
  if reset_at == 0 then return end

  for _ = 1, redis.call('ZCARD', expiry_key) - max_records do
    local id = redis.call('ZPOPMIN', expiry_key)[1]
    redis.call('HDEL', records_key, id)
    redis.call('ZREM', sequence_key, id)
  end
  redis.call('SETNX', epoch_key, format_integer(now))
  local ttl = math.max(math.ceil((reset_at - now) / 1000), redis.call('PTTL', epoch_key))
  for _, key in ipairs(KEYS) do redis.call('PEXPIRE', key, format_integer(ttl)) end
end

if #ARGV > 4 then store_records() end

reply[1] = redis.call('GET', epoch_key) or '0'
if reply[1] == ARGV[1] then reply[2] = ARGV[2] end
local changes = redis.call('ZRANGEBYSCORE', sequence_key, '(' .. reply[2], '+inf', 'WITHSCORES', 'LIMIT', 0, page_size)
for i = 1, #changes, 2 do
  reply[#reply + 1] = redis.call('HGET', records_key, changes[i]) or nil
  reply[2] = format_integer(tonumber(changes[i + 1]))
end
if #changes == 2 * page_size then reply[3] = '1' end
return reply
