-- Takes the next entries of the stream KEYS[1] for a consumer. The checks and the
-- read are one step, since a read passes over missing entries and leaves no trace.
--
-- Returns {'', the group's position, 0, entries}, or else
-- {what was lost, the stream's end, the number of entries up to there, {}}.
local key, group, consumer, count, idle, seen = KEYS[1], ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[5]

local function record(list)
  local fields = {}
  for i = 1, #list, 2 do fields[list[i]] = list[i + 1] end
  return fields
end

-- The parts of an ID are too large for Lua's numbers.
local function padded(id)
  return (string.gsub(id, '%d+', function(n) return string.rep('0', 20 - #n) .. n end))
end
local function before(a, b) return padded(a) < padded(b) end

local NO_GROUP = 'the consumer group is new, or Redis has lost it'
if redis.call('EXISTS', key) == 0 then return {NO_GROUP, '0-0', 0, {}} end

local stream = record(redis.call('XINFO', 'STREAM', key))
local last, added = stream['last-generated-id'], stream['entries-added']
local function lost(why) return {why, last, added, {}} end

local position, read
for _, list in ipairs(redis.call('XINFO', 'GROUPS', key)) do
  local g = record(list)
  if g.name == group then position, read = g['last-delivered-id'], g['entries-read'] or 0 end
end
if not position then return lost(NO_GROUP) end
if before(position, seen) then return lost('the stream went back, as after a restart or a failover of Redis') end

-- Trimming takes the oldest first: it has taken unread entries if it has passed
-- the group's position, and has taken more than the group has read.
local passed = before(position, stream.length > 0 and stream['recorded-first-entry-id'] or last)
if passed and added - stream.length > read or before(position, stream['max-deleted-entry-id']) then
  return lost('entries were removed from the stream before they were read')
end

-- Unacknowledged entries are not claimed, since claiming forgets a removed one
-- before its loss is dealt with. Any consumer may acknowledge them.
local pending = redis.call('XPENDING', key, group, '-', '+', count, consumer)
if #pending == 0 then pending = redis.call('XPENDING', key, group, 'IDLE', idle, '-', '+', count) end
local entries = {}
for i, p in ipairs(pending) do
  entries[i] = redis.call('XRANGE', key, p[1], p[1])[1] or {p[1], {}}
end

if #entries == 0 then
  local reply = redis.call('XREADGROUP', 'GROUP', group, consumer, 'COUNT', count, 'STREAMS', key, '>')
  if reply then
    entries = reply[1][2]
    position = entries[#entries][1]
  end
end
return {'', position, 0, entries}
