-- Deducts one unit and queues its order. Returns the id of the buyer's order, or why there is none.
local left, holders, queue = KEYS[1], KEYS[2], KEYS[4]
local order, sale, buyer = ARGV[1], ARGV[2], ARGV[3]

local held = redis.call('HGET', holders, buyer)
if held then return held end

local units = redis.call('GET', left)
if not units then return 'not loaded' end
if tonumber(units) < 1 then return 'sold out' end

redis.call('DECR', left)
redis.call('HSET', holders, buyer, order)
redis.call('XADD', queue, '*', 'order', order, 'sale', sale, 'buyer', buyer)
return order
