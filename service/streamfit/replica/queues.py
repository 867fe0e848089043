"""A thread for each shard of a cluster, so that one that hangs holds up only its own followers."""

import threading
from collections.abc import Callable
from queue import SimpleQueue

from streamfit.replica.follower import Follower


class ShardQueues:
    """For one thread to submit to. Unlike an executor's threads, these don't delay the process's exit."""

    def __init__(self, refresh: Callable[[Follower], None]) -> None:
        self._refresh = refresh
        self._queues: dict[str, SimpleQueue[Follower | None]] = {}
        self._waiting: set[Follower] = set()

    def submit(self, primary: str, follower: Follower) -> None:
        if not primary:  # A single server's followers wait together anyway.
            self._refresh(follower)
        elif follower not in self._waiting:
            self._waiting.add(follower)
            self._queue_of(primary).put(follower)

    def close(self) -> None:
        for queue in self._queues.values():
            queue.put(None)

    def _queue_of(self, primary: str) -> SimpleQueue[Follower | None]:
        if primary not in self._queues:
            queue = self._queues[primary] = SimpleQueue()
            threading.Thread(target=self._drain, args=[queue], name="streamfit-follow", daemon=True).start()
        return self._queues[primary]

    def _drain(self, queue: SimpleQueue[Follower | None]) -> None:
        while follower := queue.get():
            self._waiting.discard(follower)
            self._refresh(follower)
