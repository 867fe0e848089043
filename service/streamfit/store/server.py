"""What kind of Redis this is. Managed hosts may forbid CONFIG, so all that matters comes from INFO."""

from typing import cast

from redis import Redis, RedisCluster
from redis.exceptions import ResponseError

from streamfit.store.errors import UnsuitableRedisError

OLDEST_MAJOR_VERSION = 7
_WEAKEST_FIRST = ("none", "snapshots", "no", "aof", "everysec", "always")


def primaries(redis: Redis) -> dict[str, Redis]:
    """The servers that take writes, by a name that lasts as long as each does."""
    if isinstance(redis, RedisCluster):
        return {node.name: redis.get_redis_connection(node) for node in redis.get_primaries()}
    return {"": redis}


def require_suitable(redis: Redis) -> None:
    for server in primaries(redis).values():
        info = server.info()
        version, policy = str(info["redis_version"]), info.get("maxmemory_policy", "")
        if int(version.partition(".")[0]) < OLDEST_MAJOR_VERSION:
            raise UnsuitableRedisError(
                f"Redis {version} is too old: upgrade to Redis {OLDEST_MAJOR_VERSION}.0 or later, or Valkey"
            )
        if policy.startswith("allkeys"):  # No key of ours expires, so the volatile policies are harmless.
            raise UnsuitableRedisError(
                f"this Redis may evict a model, since its maxmemory-policy is {policy}: "
                "set `maxmemory-policy noeviction`"
            )
        if info.get("cluster_enabled") and not isinstance(redis, RedisCluster):
            raise UnsuitableRedisError("this Redis is a cluster: use a redis+cluster:// URL")


def persistence(redis: Redis) -> str:
    """The weakest server's appendfsync; "aof" if it won't tell; without a log, "snapshots" or "none"."""
    return min(map(_persistence_of, primaries(redis).values()), key=_WEAKEST_FIRST.index)


def _persistence_of(server: Redis) -> str:
    has_log = server.info("persistence").get("aof_enabled")
    try:
        config = cast(dict[str, str], server.config_get("appendfsync", "save"))
    except ResponseError:
        config = {}
    if has_log:
        return config.get("appendfsync", "aof")
    return "snapshots" if config.get("save") else "none"
