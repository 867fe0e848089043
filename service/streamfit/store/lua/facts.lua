#!lua flags=no-writes
-- The last item is the count of entries ever added, given only where it costs no entry's payload.
local length = redis.call('XLEN', samples)
local added = 0
if length == 0 and redis.call('EXISTS', samples) == 1 then
    added = as_map(redis.call('XINFO', 'STREAM', samples))['entries-added']
end
return {
    redis.call('HGETALL', meta), redis.call('HMGET', lease, 'owner', 'problem'),
    now_ms(), is_stream_marked() and 1 or 0, length, added,
}
