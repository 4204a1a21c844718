-- Records or renews intents, which last ARGV[2] microseconds. ARGV[3..] are IDs
-- and message bodies in turn; an empty body removes the intent.
open()
allowGrowth()
local deadline = now() + ARGV[2]
for i = 3, #ARGV, 2 do
  if ARGV[i + 1] == '' then
    redis.call('HDEL', META, 'intent:' .. ARGV[i])
  else
    redis.call('HSET', META, 'intent:' .. ARGV[i], padded(deadline) .. ARGV[i + 1])
    if not redis.call('HGET', META, 'due') then redis.call('HSET', META, 'due', text(deadline)) end
  end
end
return 1
