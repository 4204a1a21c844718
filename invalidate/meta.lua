-- The start of every script on the stream's hash, KEYS[1]. ARGV[1] is a random
-- number, for the case that a new epoch must begin.
local META = KEYS[1]
local FIELDS = {'epoch', 'seq', 'first', 'bytes', 'base', 'created', 'born'}

-- tostring would round to 14 digits.
local function text(n) return string.format('%.0f', n) end
local function padded(n) return string.format('%016.0f', n) end

local function now()
  local time = redis.call('TIME')
  return time[1] * 1000000 + time[2]
end

-- Out of memory, Redis refuses a script's first write if it may grow, but none
-- after it. The stream is bounded, and must go on.
local function allowGrowth() redis.call('HDEL', META, '') end

local function save(meta)
  local args = {}
  for _, field in ipairs(FIELDS) do
    args[#args + 1] = field
    args[#args + 1] = text(meta[field])
  end
  allowGrowth()
  redis.call('HSET', META, unpack(args))
end

-- born is when the server that lost its data, or brought back older data, started.
local function beginEpoch(meta, born)
  meta.epoch, meta.base, meta.created, meta.born = tonumber(ARGV[1]), meta.seq, now(), born
  save(meta)
  return meta
end

local function create()
  redis.call('DEL', META)
  local info = redis.pcall('INFO', 'server')
  local uptime = type(info) == 'string' and string.match(info, 'uptime_in_seconds:(%d+)')
  return beginEpoch({seq = 0, first = 1, bytes = 0}, uptime and now() - (uptime + 1) * 1000000 or 0)
end

local function open()
  local stored, meta = redis.pcall('HMGET', META, unpack(FIELDS)), {}
  for i, field in ipairs(FIELDS) do
    meta[field] = type(stored[i]) == 'string' and tonumber(stored[i])
    if not meta[field] then return create() end
  end
  return meta
end

local function forgetOldest(meta)
  local field = 'log:' .. text(meta.first)
  meta.bytes = meta.bytes - redis.call('HSTRLEN', META, field)
  meta.first = meta.first + 1
  redis.call('HDEL', META, field)
end

