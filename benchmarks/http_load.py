"""A bounded load on a loopback port, light enough to leave the server the bottleneck."""

import asyncio
import itertools
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import httptools
import numpy as np
import uvloop

CONNECTIONS = 8


class Load(NamedTuple):
    rate: float
    p99_ms: float


class Caller(asyncio.Protocol):
    """One kept-alive connection, which sends the next request as each reply ends."""

    def __init__(self, requests: Iterator[bytes], deadline: float, latencies: list[float]) -> None:
        self.done = asyncio.get_running_loop().create_future()
        self._requests, self._deadline, self._latencies = requests, deadline, latencies
        self._parser = httptools.HttpResponseParser(self)

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        self._send()

    def connection_lost(self, exc: Exception | None) -> None:
        if time.perf_counter() < self._deadline:
            self.done.set_exception(
                AssertionError(f"cut short, with status {self._parser.get_status_code()}")
            )
        else:
            self.done.set_result(None)

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_message_complete(self) -> None:
        now = time.perf_counter()
        self._latencies.append(now - self._sent)
        if self._parser.get_status_code() == 200 and now < self._deadline:
            self._send()
        else:
            self._transport.close()

    def _send(self) -> None:
        self._sent = time.perf_counter()
        self._transport.write(next(self._requests))


def post_for(
    seconds: float, port: int, path: str, bodies: list[bytes], connections: int = CONNECTIONS
) -> Load:
    head = f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nContent-Type: application/json\r\n".encode()
    requests = itertools.cycle([b"%bContent-Length: %d\r\n\r\n%b" % (head, len(b), b) for b in bodies])
    latencies: list[float] = []
    started = time.perf_counter()

    async def call() -> None:
        caller = Caller(requests, started + seconds, latencies)
        await asyncio.get_running_loop().create_connection(lambda: caller, "127.0.0.1", port)
        await caller.done

    async def call_together() -> None:
        await asyncio.wait_for(asyncio.gather(*(call() for _ in range(connections))), seconds + 30)

    uvloop.run(call_together())
    return Load(len(latencies) / (time.perf_counter() - started), 1000 * float(np.quantile(latencies, 0.99)))
