#!lua
-- Returns nothing if the model was created, else its specs.
local format, spec, head, base_kind, base = unpack(ARGV)
if redis.call('EXISTS', meta) == 1 then
    return redis.call('HMGET', meta, 'spec', 'first_spec')
end
if not is_staged(base) then
    return redis.error_reply('TRYAGAIN the staged model is gone')
end
mark_stream()
redis.call('DEL', lease, log, snapshots)
local id = redis.call('XADD', log, '*', 'head', head, 'parent', '')
redis.call('HSET', meta, 'format', format, 'spec', spec, 'first_spec', spec, 'generation', whole(now_ms()),
    'head', head, 'position', '0-0', 'consumed', 0, 'lost', 0, 'lost_before', 0,
    'base_kind', base_kind, 'base', base, 'base_head', head, 'base_id', id)
collect_blobs()
