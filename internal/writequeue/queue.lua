-- Every operation on one cache's queue. ARGV[1] names it, and the reply is
-- Redis's time followed by its results, all as text.
local QUEUE, LATEST, ASIDE, STATE = KEYS[1], KEYS[2], KEYS[3], KEYS[4]

local function text(n) return string.format('%.0f', n) end
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
local reply = {text(now)}

local function say(...)
  for _, value in ipairs({...}) do reply[#reply + 1] = value end
end

local function append(key, data)
  redis.call('HSET', LATEST, key, redis.call('XADD', QUEUE, '*', 'k', key, 'd', data))
  redis.call('HDEL', ASIDE, key) -- a retry of the older write would undo this one
end

local function dataOf(id)
  local entry = redis.call('XRANGE', QUEUE, id, id)[1]
  return entry and entry[2][4]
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
    local id = redis.call('HGET', LATEST, ARGV[i])
    say(id and dataOf(id) or '')
  end
end

function verbs.ends()
  say(firstID(redis.call('XRANGE', QUEUE, '-', '+', 'COUNT', 1)), firstID(redis.call('XREVRANGE', QUEUE, '+', '-', 'COUNT', 1)),
    text(redis.call('HLEN', ASIDE)))
end

-- One worker at a time keeps the writes to a key in order. Its lock has no TTL,
-- which a volatile eviction policy could act on.
function verbs.take()
  local token, life, count, bytes = ARGV[2], ARGV[3], tonumber(ARGV[4]), tonumber(ARGV[5])
  local length, lock = redis.call('XLEN', QUEUE), redis.call('HMGET', STATE, 'worker', 'until')
  say(text(length), text(redis.call('HLEN', ASIDE)))
  if length == 0 then return release(token) end
  if lock[1] and lock[1] ~= token and tonumber(lock[2]) > now and lock[2] - now <= 2 * life then return end
  redis.call('HDEL', STATE, '') -- out of memory, a first write that cannot grow lets the others through
  redis.call('HSET', STATE, 'worker', token, 'until', text(now + life))

  local from = '-'
  while count > 0 and bytes > 0 do
    local entries = redis.call('XRANGE', QUEUE, from, '+', 'COUNT', 16)
    for _, entry in ipairs(entries) do
      if count > 0 and bytes > 0 then say(entry[1], entry[2][2], entry[2][4]) end
      from, count, bytes = '(' .. entry[1], count - 1, bytes - #entry[2][4]
    end
    if #entries < 16 then break end
  end
end

function verbs.hold()
  if redis.call('HGET', STATE, 'worker') ~= ARGV[2] then return say('lost') end
  redis.call('HDEL', STATE, '')
  redis.call('HSET', STATE, 'until', text(now + ARGV[3]))
end

function verbs.release() release(ARGV[2]) end

-- For each key: its last ID, a reason if that write is set aside, and all its IDs.
function verbs.finish()
  if redis.call('HGET', STATE, 'worker') ~= ARGV[2] then return say('lost') end
  for i = 3, #ARGV, 4 do
    local key, last, reason = ARGV[i], ARGV[i + 1], ARGV[i + 2]
    if redis.call('HGET', LATEST, key) == last then
      redis.call('HDEL', LATEST, key)
      if reason ~= '' then redis.call('HSET', ASIDE, key, string.format('%04d', #reason) .. reason .. dataOf(last)) end
    end
    for id in string.gmatch(ARGV[i + 3], '%S+') do redis.call('XDEL', QUEUE, id) end
  end
end

function verbs.retry()
  for i = 2, #ARGV do
    local aside = redis.call('HGET', ASIDE, ARGV[i])
    if aside then append(ARGV[i], string.sub(aside, 5 + tonumber(string.sub(aside, 1, 4), 10))) end
  end
end

function verbs.discard() redis.call('HDEL', ASIDE, unpack(ARGV, 2)) end

function verbs.scan()
  local page = redis.call('HSCAN', ARGV[2] == 'aside' and ASIDE or LATEST, ARGV[3], 'COUNT', 200)
  say(page[1])
  for _, value in ipairs(page[2]) do say(value) end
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
