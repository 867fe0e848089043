#!lua flags=allow-oom
-- Each worker's field is "joined expires". One that let its lease lapse joins again as the newest.
local workers, worker, lease_ms = KEYS[1], ARGV[1], ARGV[2]
local now = now_ms()
for other, times in pairs(as_map(redis.call('HGETALL', workers))) do
    if tonumber(string.match(times, '%d+$')) <= now then
        redis.call('HDEL', workers, other)
    end
end
local joined = string.match(redis.call('HGET', workers, worker) or whole(now), '^%d+')
redis.call('HSET', workers, worker, joined .. ' ' .. whole(now + lease_ms))
