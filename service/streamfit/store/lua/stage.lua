#!lua flags=allow-oom
redis.call('HSET', blobs, ARGV[1], ARGV[2])
