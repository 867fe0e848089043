#!lua flags=allow-oom
-- `paused` holds the id of the last entry that the worker may still take.
if redis.call('EXISTS', meta) == 0 then
    return 0
end
local changed = ARGV[1] == 'pause' and redis.call('HSETNX', meta, 'paused', '0-0')
    or redis.call('HDEL', meta, 'paused')
if changed == 1 then
    revoke_lease()
end
return 1
