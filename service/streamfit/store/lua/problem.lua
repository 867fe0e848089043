#!lua flags=allow-oom
local token, problem = unpack(ARGV)
if not holds_lease(token) then
    return
elseif problem == '' then
    redis.call('HDEL', lease, 'problem')
else
    redis.call('HSET', lease, 'problem', problem)
end
