#!lua
-- Starts the checkpoints anew from a model file. The stream and its position stay.
local head, base, spec = unpack(ARGV)
if redis.call('EXISTS', meta) == 0 or not is_staged(base) then
    return redis.error_reply('TRYAGAIN the model or its staged replacement is gone')
end
redis.call('DEL', lease, log, snapshots)
local id = redis.call('XADD', log, '*', 'head', head, 'parent', '')
redis.call('HSET', meta, 'spec', spec, 'generation', whole(now_ms()), 'head', head,
    'base_kind', 'model', 'base', base, 'base_head', head, 'base_id', id)
redis.call('HDEL', meta, 'learned', 'older_mark', 'newer_mark')
collect_blobs()
