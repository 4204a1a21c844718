-- Every write to a value's key. ARGV has the wake channel and a lease's life,
-- then for each key a verb, bytes to expect, data and a number. A key's reply is
-- 1 if the write was made, 0 if the lease is lost, what the key holds if a claim
-- is refused, or an error.
--
-- An envelope is: magic (bytes 1-2), state (3), then under a lease its token
-- (4-11), deadline and counter (12-27), then the record if there is one.
local FREE, LEASED, AWAITED = '\193\1\0', '\193\1\1', '\193\1\2'
local LEASE_MS = ARGV[2]

-- Out of memory, one refused write must not stop the releases behind it.
local function set(key, ...)
  local reply = redis.pcall('SET', key, ...)
  return reply.err and reply or 1
end

local function lease(key, head, record)
  if record == '' then return set(key, head, 'PX', LEASE_MS) end
  redis.call('PEXPIRE', key, LEASE_MS, 'GT')
  return set(key, head .. record, 'KEEPTTL')
end

local function claim(key, stored, expected, head, recordAt)
  if stored == '' then return lease(key, head, '') end
  if string.sub(stored, 4, 35) == expected then
    return lease(key, head, recordAt == '0' and '' or string.sub(stored, recordAt + 1))
  end
  if string.sub(stored, 1, 3) == LEASED then redis.pcall('SETRANGE', key, 2, '\2') end
  return stored
end

-- Replies with the checksum of the record that it keeps.
local function seize(key, stored, head)
  local state, record = string.sub(stored, 1, 3), ''
  if state == FREE then record = string.sub(stored, 4) end
  if state == LEASED or state == AWAITED then
    head, record = state .. string.sub(head, 4), string.sub(stored, 28)
  end
  local reply = lease(key, head, record)
  return reply == 1 and string.sub(record, 1, 8) or reply
end

local function write(key, stored, verb, expected, data, number)
  if verb == 'delete' then return redis.call('DEL', key) and 1 end
  if verb == 'claim' then return claim(key, stored, expected, data, number) end
  if verb == 'seize' then return seize(key, stored, data) end

  -- The fence: an invalidation deletes the lease, and so refuses a load that began before it.
  local state = string.sub(stored, 1, 3)
  if state ~= LEASED and state ~= AWAITED or string.sub(stored, 4, 11) ~= expected then return 0 end

  if verb == 'renew' then return lease(key, state .. string.sub(data, 4), string.sub(stored, 28)) end
  local reply = 1
  if verb == 'fill' and number == '0' then
    reply = set(key, data)
  elseif verb == 'fill' then
    reply = set(key, data, 'PX', number)
  elseif verb ~= 'erase' and #stored > 27 then
    reply = set(key, FREE .. string.sub(stored, 28), 'KEEPTTL')
  else
    redis.call('DEL', key)
  end
  if state == AWAITED then
    redis.call('PUBLISH', ARGV[1], ((verb == 'fail' or verb == 'erase') and 'f' or 'r') .. key)
  end
  return reply
end

if #KEYS == 1 and ARGV[3] == 'delete' then -- which needs no read
  redis.call('DEL', KEYS[1])
  return {1}
end

-- One read for all, in which a key of another type is absent. A key that comes
-- twice is read again.
local replies, written = redis.call('MGET', unpack(KEYS)), {}
for i, key in ipairs(KEYS) do
  local stored = written[key] and redis.call('MGET', key)[1] or not written[key] and replies[i] or ''
  written[key] = true
  replies[i] = write(key, stored, ARGV[4 * i - 1], ARGV[4 * i], ARGV[4 * i + 1], ARGV[4 * i + 2])
end
return replies
