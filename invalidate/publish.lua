-- Deletes KEYS[2..], then numbers, logs and publishes the message body ARGV[3]
-- on the channel ARGV[2]. ARGV[4..] are the marks that the message sets.
local LOG_MESSAGES, LOG_BYTES = 4096, 1048576
local PAGE = 64 -- marks of tags to a field, so that all can be fetched quickly

if #KEYS > 1 then redis.call('DEL', unpack(KEYS, 2)) end

local meta, body = open(), ARGV[3]
meta.seq, meta.bytes = meta.seq + 1, meta.bytes + #body
while meta.first < meta.seq and (meta.bytes > LOG_BYTES or meta.seq - meta.first >= LOG_MESSAGES) do
  forgetOldest(meta)
end

local seq = text(meta.seq)
allowGrowth()
redis.call('HSET', META, 'seq', seq, 'first', text(meta.first), 'bytes', text(meta.bytes), 'log:' .. seq, body)
for i = 4, #ARGV do
  local bucket = string.match(ARGV[i], '^t(%d+)$')
  if bucket then
    local field, at = 'mark:t' .. math.floor(bucket / PAGE), bucket % PAGE * 16
    local page = redis.call('HGET', META, field) or string.rep('0', PAGE * 16)
    redis.call('HSET', META, field, string.sub(page, 1, at) .. padded(meta.seq) .. string.sub(page, at + 17))
  else
    redis.call('HSET', META, 'mark:' .. ARGV[i], seq)
  end
end
redis.call('PUBLISH', ARGV[2], text(meta.epoch) .. ' ' .. seq .. ' ' .. body)
return {meta.epoch, meta.seq, redis.call('HSTRLEN', META, 'lagging')}
