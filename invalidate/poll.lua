-- Tells a process that has applied epoch ARGV[2] up to number ARGV[3] what it
-- has missed. ARGV[4] says that it loads from a lagging replica. ARGV[5..]
-- describe primaries that it has newly seen.
local TERM, YOUNG = 4294967296, 2000000
local meta, epoch, applied = open(), tonumber(ARGV[2]), tonumber(ARGV[3])

-- Numbers that Redis gave out and forgot must not be given out again.
local function beginTerm(seq)
  while meta.first <= meta.seq do forgetOldest(meta) end
  meta.seq = seq + TERM
  meta.first, meta.bytes = meta.seq + 1, 0
  save(meta)
end

local function known(id) return redis.call('HGET', META, 'known:' .. id) end

local function enrol(history, previous, process, node, wasReplica, loadedData, age)
  if known(history) then return end
  if wasReplica == '1' and previous ~= '' and known(previous) then
    beginTerm(meta.seq) -- promoted: it lacks the last moments at most
  elseif known(process) and previous == '' then
    -- The same server, whose history is renamed when replication starts or ends.
  elseif wasReplica == '1' or loadedData == '1' and known('node:' .. node) then
    -- Its data may be of any age. Some processes may not have seen a young epoch yet.
    local born = now() - age
    beginEpoch(meta, now() - meta.created < YOUNG and math.min(born, meta.born) or born)
  end
  allowGrowth()
  redis.call('HSET', META, 'known:' .. history, 1, 'known:' .. process, 1, 'known:node:' .. node, 1)
end

-- Gives each lapsed intent to this process for a second, then to another.
local function takeLapsed()
  local lapsed, bytes, time, due = {}, 0, now(), tonumber(redis.call('HGET', META, 'due') or '')
  if not due or due > time then return lapsed end
  redis.call('HDEL', META, 'due')
  due = nil
  for _, field in ipairs(redis.call('HKEYS', META)) do
    if string.sub(field, 1, 7) == 'intent:' then
      local intent = redis.call('HGET', META, field)
      local deadline, body = tonumber(string.sub(intent, 1, 16)) or 0, string.sub(intent, 17)
      if deadline <= time and bytes < 1048576 then
        lapsed[#lapsed + 1] = string.sub(field, 8)
        lapsed[#lapsed + 1] = body
        deadline, bytes = time + 1000000, bytes + #body
        redis.call('HSET', META, field, padded(deadline) .. body)
      end
      due = math.min(due or deadline, deadline)
    end
  end
  if due then redis.call('HSET', META, 'due', text(due)) end
  return lapsed
end

for i = 5, #ARGV, 7 do enrol(unpack(ARGV, i, i + 6)) end

if ARGV[4] == '1' and not redis.call('HGET', META, 'lagging') then
  allowGrowth()
  redis.call('HSET', META, 'lagging', 1)
end

if meta.epoch ~= epoch then
  applied = meta.base
elseif meta.seq < applied then
  beginTerm(applied)
end

local log, complete = {}, applied + 1 >= meta.first
if complete then
  for seq = applied + 1, math.min(meta.seq, applied + 4096) do
    log[#log + 1] = redis.call('HGET', META, 'log:' .. text(seq)) or ''
  end
  complete = applied + #log == meta.seq
end

local marks = {}
if meta.epoch ~= epoch or not complete then
  for _, field in ipairs(redis.call('HKEYS', META)) do
    if string.sub(field, 1, 5) == 'mark:' then
      marks[#marks + 1] = string.sub(field, 6)
      marks[#marks + 1] = redis.call('HGET', META, field)
    end
  end
end

return {now(), meta.epoch, meta.seq, meta.born, complete and 1 or 0, log, marks, takeLapsed()}
