#!lua flags=no-writes
return { redis.call('HGETALL', KEYS[1]), now_ms() }
