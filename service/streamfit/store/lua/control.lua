#!lua flags=allow-oom
-- Appends a control entry, with the snapshot that it needs, if any. Returns its id.
local overrides_pause, snapshot, blob = ARGV[1] == '1', ARGV[2], ARGV[3]
if redis.call('EXISTS', meta) == 0 then
    return false
end
if not is_staged(blob) then
    return redis.error_reply('TRYAGAIN the staged model is gone')
end
local paused = redis.call('HGET', meta, 'paused')
local passes = paused and (overrides_pause or #redis.call('XRANGE', samples, '(' .. paused, '+', 'COUNT', 1) == 0)
local id = redis.call('XADD', samples, '*', unpack(ARGV, 4))
if blob ~= '' then
    redis.call('HSET', snapshots, snapshot, blob)
end
if passes then
    redis.call('HSET', meta, 'paused', id)
    revoke_lease()
end
return id
