#!lua flags=allow-oom
redis.call('SADD', KEYS[1], ARGV[1])
