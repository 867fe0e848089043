#!lua flags=allow-oom
-- After a write that was refused: chunks staged for a model that is gone must not outlive it.
if redis.call('EXISTS', meta) == 0 then
    redis.call('UNLINK', blobs)
end
