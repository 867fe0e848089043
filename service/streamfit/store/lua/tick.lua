#!lua flags=allow-oom
-- Appends an entry once Redis's clock has reached `due`. Returns the milliseconds that were left.
local token, due = ARGV[1], tonumber(ARGV[2])
if not holds_lease(token) then
    return false
end
local left = due - now_ms()
if left <= 0 then
    redis.call('XADD', samples, '*', unpack(ARGV, 3))
end
return left
