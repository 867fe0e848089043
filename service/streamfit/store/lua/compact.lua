#!lua flags=allow-oom
-- Makes a whole state the base, in place of the deltas up to `head`.
local token, head, base = unpack(ARGV)
if is_fenced_out(token, head) or not is_staged(base) then
    return 0
end
local id = redis.call('XREVRANGE', log, '+', '-', 'COUNT', 1)[1][1]
redis.call('HSET', meta, 'base_kind', 'ledger', 'base', base, 'base_head', head, 'base_id', id)
trim_log()
collect_blobs()
return 1
