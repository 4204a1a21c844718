-- Every operation on one cache's queue. ARGV[1] names it, and the reply is
-- Redis's time followed by its results, all as text.
--
-- QUEUE has an entry for each write, in order. Only a key's last write is ever
-- stored, so only its data is kept, in LATEST. An entry whose key is not there
-- has been dealt with.
local QUEUE, LATEST, ASIDE, STATE, STORED = unpack(KEYS)

local function text(n) return string.format('%.0f', n) end
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
local reply = {text(now)}

local function say(...)
  for _, value in ipairs({...}) do reply[#reply + 1] = value end
end

local function append(key, data)
  redis.call('HSET', LATEST, key, redis.call('XADD', QUEUE, '*', 'k', key) .. ' ' .. data)
  redis.call('HDEL', ASIDE, key) -- a retry of the older write would undo this one
end

-- Returns the ID at the start of a hash's field, and the rest.
local function read(hash, key)
  local value = redis.call('HGET', hash, key)
  if not value then return nil end
  local space = string.find(value, ' ', 1, true)
  return string.sub(value, 1, space - 1), string.sub(value, space + 1)
end

local function firstID(entries) return entries[1] and entries[1][1] or '' end

local function release(token)
  if redis.call('HGET', STATE, 'worker') == token then redis.call('HDEL', STATE, 'worker', 'until') end
end

local verbs = {}

-- The deadline stops a command that timed out from overtaking a later write.
function verbs.add()
  local deadline, room = tonumber(ARGV[2]), ARGV[3] - redis.call('XLEN', QUEUE) - redis.call('HLEN', ASIDE)
  if now > deadline then return say('late') end
  local added = math.max(math.min((#ARGV - 3) / 2, room), 0)
  for i = 1, added do append(ARGV[2 + 2 * i], ARGV[3 + 2 * i]) end
  say(text(added))
end

function verbs.latest()
  for i = 2, #ARGV do
    local _, data = read(LATEST, ARGV[i])
    say(data or '')
  end
end

function verbs.ends()
  say(firstID(redis.call('XRANGE', QUEUE, '-', '+', 'COUNT', 1)), firstID(redis.call('XREVRANGE', QUEUE, '+', '-', 'COUNT', 1)),
    text(redis.call('HLEN', ASIDE)))
end

-- Stored writes stay readable for as long as a replica of the origin may lack them.
local function forgetStored(lingerMS, count)
  for _, entry in ipairs(redis.call('XRANGE', STORED, '-', text(math.floor(now / 1000) - lingerMS), 'COUNT', count)) do
    if read(LATEST, entry[2][2]) == entry[2][4] then redis.call('HDEL', LATEST, entry[2][2]) end
    redis.call('XDEL', STORED, entry[1])
  end
end

-- One worker at a time keeps the writes to a key in order. Its lock has no TTL,
-- which a volatile eviction policy could act on.
local function lock(token, life)
  local held = redis.call('HMGET', STATE, 'worker', 'until')
  if held[1] and held[1] ~= token and tonumber(held[2]) > now and held[2] - now <= 2 * life then return false end
  redis.call('HDEL', STATE, '') -- out of memory, a first write that cannot grow lets the others through
  redis.call('HSET', STATE, 'worker', token, 'until', text(now + life))
  return true
end

-- Replies with the two sizes, where to read on from, and for each key: the key,
-- its last write's ID and data, and the IDs of its entries in the window.
function verbs.take()
  local token, life, from, count, bytes = ARGV[2], ARGV[3], ARGV[4], tonumber(ARGV[5]), tonumber(ARGV[6])
  forgetStored(ARGV[7], 4 * count)
  local length = redis.call('XLEN', QUEUE)
  say(text(length), text(redis.call('HLEN', ASIDE)), '')
  if length == 0 then return release(token) end
  if not lock(token, life) then return end

  local entries, window, keys = redis.call('XRANGE', QUEUE, from == '' and '-' or '(' .. from, '+', 'COUNT', count), {}, {}
  for i, entry in ipairs(entries) do
    local key = entry[2][2]
    if not window[key] then
      local id, data = read(LATEST, key)
      window[key] = {id = id, data = data}
      if id then keys[#keys + 1], bytes = key, bytes - #data end
    end
    if window[key].id then table.insert(window[key], entry[1]) else redis.call('XDEL', QUEUE, entry[1]) end
    if i == count or bytes <= 0 then
      reply[4] = entry[1]
      break
    end
  end
  for _, key in ipairs(keys) do say(key, window[key].id, window[key].data, table.concat(window[key], ' ')) end
end

function verbs.hold()
  if redis.call('HGET', STATE, 'worker') ~= ARGV[2] then return say('lost') end
  redis.call('HDEL', STATE, '')
  redis.call('HSET', STATE, 'until', text(now + ARGV[3]))
end

function verbs.release() release(ARGV[2]) end

-- For each key: the ID of the write tried, a reason if it is set aside, and the entries to remove.
function verbs.finish()
  if redis.call('HGET', STATE, 'worker') ~= ARGV[2] then return say('lost') end
  for i = 4, #ARGV, 4 do
    local key, tried, reason = ARGV[i], ARGV[i + 1], ARGV[i + 2]
    for id in string.gmatch(ARGV[i + 3], '%S+') do redis.call('XDEL', QUEUE, id) end
    local id, data = read(LATEST, key)
    if id == tried and reason == '' and ARGV[3] ~= '0' then
      redis.call('XADD', STORED, '*', 'k', key, 'id', id)
    elseif id == tried then
      redis.call('HDEL', LATEST, key)
      if reason ~= '' then redis.call('HSET', ASIDE, key, id .. ' ' .. string.format('%04d', #reason) .. reason .. data) end
    end
  end
end

function verbs.retry()
  for i = 2, #ARGV, 2 do
    local id, aside = read(ASIDE, ARGV[i])
    if id == ARGV[i + 1] then append(ARGV[i], string.sub(aside, 5 + tonumber(string.sub(aside, 1, 4), 10))) end
  end
end

function verbs.discard()
  for i = 2, #ARGV, 2 do
    if read(ASIDE, ARGV[i]) == ARGV[i + 1] then redis.call('HDEL', ASIDE, ARGV[i]) end
  end
end

function verbs.scan()
  local aside = ARGV[2] == 'aside'
  local page = redis.call('HSCAN', aside and ASIDE or LATEST, ARGV[3], 'COUNT', 16)
  say(page[1])
  for i = 1, #page[2], 2 do say(page[2][i], aside and page[2][i + 1] or '') end
end

-- Commands that the ACL would refuse, then the eviction policy.
function verbs.check()
  local denied = {}
  for _, command in ipairs({
    {'xadd', QUEUE, '*', 'k', ''}, {'xrange', QUEUE, '-', '+'}, {'xrevrange', QUEUE, '+', '-'},
    {'xdel', QUEUE, '0'}, {'xlen', QUEUE}, {'hlen', ASIDE}, {'hscan', ASIDE, '0'},
  }) do
    if redis.acl_check_cmd and not redis.acl_check_cmd(unpack(command)) then denied[#denied + 1] = command[1] end
  end
  local memory = redis.pcall('INFO', 'memory')
  say(table.concat(denied, ', '), type(memory) == 'string' and string.match(memory, 'maxmemory_policy:(%S+)') or '')
end

verbs[ARGV[1]]()
return reply
