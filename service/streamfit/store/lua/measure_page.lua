#!lua flags=no-writes
-- The id at which a page ends, its bytes, those of its largest entry, and whether more may follow.
-- The entries themselves stay here: a script takes five times as long as XRANGE to reply with them.
local after, last, most_bytes, most_entries = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])
local STEP = 8
local count, bytes, largest = 0, 0, 0
repeat
    local entries = redis.call('XRANGE', samples, '(' .. after, last, 'COUNT', STEP)
    for index = 1, #entries do
        local parts, size = entries[index][2], 0
        for part = 1, #parts do
            size = size + #parts[part]
        end
        after, bytes, largest = entries[index][1], bytes + size, size > largest and size or largest
    end
    count = count + #entries
    if #entries < STEP then
        return { after, bytes, largest, 0 }
    end
until bytes >= most_bytes or count >= most_entries
return { after, bytes, largest, 1 }
