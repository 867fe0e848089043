"""Which models and workers there are.

A worker renews one lease for all its models, so idle models cost nothing. This only decides who should
own a model: on a cluster it lives on another shard. What makes a commit safe is the model's own token.
"""

from typing import cast

from redis import Redis

from streamfit.store.keys import MODELS, WORKERS, StoreKeys
from streamfit.store.scripts import as_dict, run_script


def model_names(redis: Redis) -> list[str]:
    return sorted(name.decode() for name in cast(set[bytes], redis.smembers(MODELS)))


def register(redis: Redis, name: str) -> None:
    run_script(redis, "register", [MODELS], name)


def reconcile(redis: Redis, name: str) -> bool:
    """List the model if it exists, and not otherwise. The second look catches a creation in between."""
    meta = StoreKeys(name).meta
    if not redis.exists(meta):
        redis.srem(MODELS, name)
    if exists := bool(redis.exists(meta)):
        register(redis, name)
    return exists


def renew(redis: Redis, worker: str, lease_seconds: float) -> None:
    run_script(redis, "heartbeat", [WORKERS], worker, round(lease_seconds * 1000))


def leave(redis: Redis, worker: str) -> None:
    redis.hdel(WORKERS, worker)


def live_workers(redis: Redis) -> list[str]:
    """The longest-serving first."""
    flat, now = run_script(redis, "workers", [WORKERS])
    workers = [(*map(int, times.split()), worker.decode()) for worker, times in as_dict(flat).items()]
    return [str(worker) for _, expires, worker in sorted(workers) if expires > now]


def owner_of(redis: Redis, name: str) -> str:
    return cast(bytes, redis.hget(StoreKeys(name).lease, "owner") or b"").decode()
