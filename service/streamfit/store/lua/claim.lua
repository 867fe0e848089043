#!lua flags=allow-oom
-- Takes a model that is free, already this worker's, or owned by the worker that it found dead.
local worker, token, dead = unpack(ARGV)
local owner = redis.call('HGET', lease, 'owner')
if redis.call('EXISTS', meta) == 0 or (owner and owner ~= worker and owner ~= dead) then
    return false
end
redis.call('HSET', lease, 'owner', worker, 'token', token, 'server', server_run())
return redis.call('HGET', meta, 'paused') or '+'
