#!lua flags=no-writes
-- XRANGE with a bound on bytes, for small entries. Returns the entries and whether more may follow.
local after, last, bytes_left, entries_left = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])
local STEP = 8
local page = {}
repeat
    local entries = redis.call('XRANGE', samples, '(' .. after, last, 'COUNT', STEP)
    for _, entry in ipairs(entries) do
        for _, part in ipairs(entry[2]) do
            bytes_left = bytes_left - #part
        end
        page[#page + 1] = entry
        after = entry[1]
    end
    if #entries < STEP then
        return { page, 0 }
    end
until bytes_left <= 0 or #page >= entries_left
return { page, 1 }
