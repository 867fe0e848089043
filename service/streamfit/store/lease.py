"""A worker's right to one model, and every write that needs it."""

import itertools
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import msgspec
from redis import Redis

from streamfit.store.blobs import stage_blob
from streamfit.store.errors import LeaseLostError
from streamfit.store.facts import entry_order
from streamfit.store.keys import StoreKeys
from streamfit.store.scripts import run_script

INLINE_BYTES = 128 << 10
_STREAM_END = b"+"


@dataclass(frozen=True, slots=True)
class Commit:
    parent: bytes
    head: bytes
    delta: memoryview
    position: bytes
    consumed: int  # entries since the parent
    learned: int  # samples ever learned, those rolled back included
    spec: str  # empty if it is unchanged
    snapshots: Mapping[str, bytes | None]  # None deletes one


@dataclass(frozen=True, slots=True)
class Lease:
    redis: Redis
    keys: StoreKeys
    token: str
    last_entry: bytes  # how far the worker may read

    @classmethod
    def claim(cls, redis: Redis, keys: StoreKeys, worker: str, dead_owner: str = "") -> Self | None:
        """None if the model is gone, or has another owner than `worker` or `dead_owner`."""
        token = secrets.token_hex(16)
        last_entry = run_script(redis, "claim", keys.all, worker, token, dead_owner)
        return cls(redis, keys, token, last_entry) if last_entry else None

    @property
    def is_paused(self) -> bool:
        return self.last_entry != _STREAM_END

    def verify(self) -> None:
        if not self._run("verify"):
            raise self._lost()

    def commit(self, commit: Commit) -> None:
        is_inline = len(commit.delta) <= INLINE_BYTES
        milliseconds, sequence = entry_order(commit.position)
        fields = {
            "parent": commit.parent.decode(),
            "head": commit.head.decode(),
            "blob": "" if is_inline else self._stage(commit.head.decode(), commit.delta),
            "position": commit.position.decode(),
            "first_unread": "{}-{}".format(*divmod((milliseconds << 64) + sequence + 1, 1 << 64)),
            "consumed": str(commit.consumed),
            "learned": str(commit.learned),
            "spec": commit.spec,
            "snapshots": {
                name: self._stage("snapshot", data) if data else "" for name, data in commit.snapshots.items()
            },
        }
        self._write("commit", msgspec.json.encode(fields), commit.delta if is_inline else b"")

    def compact(self, head: bytes, state: memoryview) -> None:
        self._write("compact", head, self._stage("base", state))

    def tidy(self) -> None:
        self._run("tidy")

    def tick(self, due_at: int, entry: Mapping[bytes, bytes]) -> float:
        """Append `entry` if Redis's clock has reached `due_at`, else return the seconds until it does."""
        if (left := self._run("tick", due_at, *itertools.chain(*entry.items()))) is None:
            raise self._lost()
        return max(0, int(left)) / 1000

    def report_problem(self, problem: str) -> None:
        """For the status. An empty one clears it."""
        self._run("problem", problem)

    def _stage(self, label: str, data: bytes | memoryview) -> str:
        return stage_blob(self.redis, self.keys, label, data)

    def _write(self, script: str, *arguments: Any) -> None:
        if not self._run(script, *arguments):
            self._run("abandon")
            raise self._lost()

    def _run(self, script: str, *arguments: Any) -> Any:
        return run_script(self.redis, script, self.keys.all, self.token, *arguments)

    def _lost(self) -> LeaseLostError:
        return LeaseLostError(f"the lease on model {self.keys.name} has ended")


def release(redis: Redis, keys: StoreKeys, worker: str) -> None:
    run_script(redis, "release", keys.all, worker)
