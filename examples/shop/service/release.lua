-- Returns the unit of an order that has ended. A second call finds none to return.
local left, holders, ended = KEYS[1], KEYS[2], KEYS[3]
local order, buyer = ARGV[1], ARGV[2]

redis.call('SADD', ended, order)
if redis.call('HGET', holders, buyer) ~= order then return 0 end

redis.call('HDEL', holders, buyer)
if redis.call('EXISTS', left) == 1 then redis.call('INCR', left) end
return 1
