-- Applies what the database says of a sale's orders, and recounts the units left.
-- ARGV is the sale's units, the number of ended orders, and then an id and a buyer
-- for each ended order and for each live one.
local left, holders, ended = KEYS[1], KEYS[2], KEYS[3]
local units, firstLive = tonumber(ARGV[1]), 3 + 2 * tonumber(ARGV[2])
local released, restored = 0, 0

for i = 3, firstLive - 1, 2 do
  local order, buyer = ARGV[i], ARGV[i + 1]
  redis.call('SADD', ended, order)
  if redis.call('HGET', holders, buyer) == order then
    released = released + redis.call('HDEL', holders, buyer)
  end
end

for i = firstLive, #ARGV, 2 do
  local order, buyer = ARGV[i], ARGV[i + 1]
  -- The order may have been cancelled since the database was read.
  if redis.call('SISMEMBER', ended, order) == 0 then
    restored = restored + redis.call('HSETNX', holders, buyer, order)
  end
end

local before = tonumber(redis.call('GET', left) or 0) or 0
local after = units - redis.call('HLEN', holders)
redis.call('SET', left, after)
return {released, restored, after - before}
