-- Put in front of every script. Scripts don't roll back, so each checks all it can before it writes.
-- The order of the keys is that of StoreKeys.all.
local meta, lease, samples, log, blobs, snapshots = unpack(KEYS)

local function now_ms()
    local time = redis.call('TIME')
    return time[1] * 1000 + math.floor(time[2] / 1000)
end

local function whole(number)
    return string.format('%.0f', number)
end

local function as_map(flat)
    local map = {}
    for i = 1, #flat, 2 do
        map[flat[i]] = flat[i + 1]
    end
    return map
end

local function server_run()
    return string.match(redis.call('INFO', 'server'), 'run_id:(%x+)') or ''
end

-- A lease ends with the server that granted it: the next one may lack entries that the worker has read.
local function holds_lease(token)
    local held = redis.call('HMGET', lease, 'token', 'server')
    return held[1] == token and held[2] == server_run()
end

local function is_fenced_out(token, head)
    return not holds_lease(token) or redis.call('HGET', meta, 'head') ~= head
end

-- A blob is named NAME:CHUNKS, and its chunks are the fields NAME:CHUNKS/0, NAME:CHUNKS/1...
local function is_staged(blob)
    for chunk = 0, (string.match(blob, ':(%d+)$') or 0) - 1 do
        if redis.call('HEXISTS', blobs, blob .. '/' .. chunk) == 0 then
            return false
        end
    end
    return true
end

-- Nobody reads through this group. It vanishes with the stream, which shows that the counters restarted.
local function is_stream_marked()
    if redis.call('EXISTS', samples) == 1 then
        for _, group in ipairs(redis.call('XINFO', 'GROUPS', samples)) do
            if as_map(group).name == 'streamfit' then
                return true
            end
        end
    end
    return false
end

local function mark_stream()
    local is_new = not is_stream_marked()
    if is_new then
        redis.call('XGROUP', 'CREATE', samples, 'streamfit', '$', 'MKSTREAM')
    end
    return is_new
end

-- Drops the chunks that no checkpoint or snapshot uses. A delta's blob starts with its number in the
-- log. An import is staged from outside the worker, so it carries its time and gets five minutes.
local function collect_blobs()
    local used = { [redis.call('HGET', meta, 'base')] = true }
    for _, blob in ipairs(redis.call('HVALS', snapshots)) do
        used[blob] = true
    end
    local oldest = redis.call('XRANGE', log, '-', '+', 'COUNT', 1)[1]
    local first_kept = oldest and tonumber(string.match(as_map(oldest[2]).head, '^%d+')) or 0
    for _, field in ipairs(redis.call('HKEYS', blobs)) do
        local number = tonumber(string.match(field, '^%d+')) or -1
        local is_arriving = (tonumber(string.match(field, '^import%.(%d+)')) or 0) > now_ms() - 300000
        if number < first_kept and not is_arriving and not used[string.match(field, '^[^/]*')] then
            redis.call('HDEL', blobs, field)
        end
    end
end

-- Deltas that the base already holds stay for two seconds, so that followers need not load the base.
local function trim_log()
    local base_ms = tonumber(string.match(redis.call('HGET', meta, 'base_id'), '^%d+'))
    return redis.call('XTRIM', log, 'MINID', whole(math.min(base_ms, now_ms() - 2000)))
end

-- The owner finds its token gone, and opens the model again as it now is.
local function revoke_lease()
    redis.call('HDEL', lease, 'token')
end
