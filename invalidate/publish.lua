-- Deletes KEYS[2..], then numbers, logs and publishes the message body ARGV[3]
-- on the channel ARGV[2]. ARGV[4..] are the caches that the message clears.
local LOG_MESSAGES, LOG_BYTES = 4096, 1048576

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
  redis.call('HSET', META, 'mark:c' .. ARGV[i], seq)
end
redis.call('PUBLISH', ARGV[2], text(meta.epoch) .. ' ' .. seq .. ' ' .. body)
return {meta.epoch, meta.seq}
