"""From the start of an XADD to an HTTP prediction whose weights have learned it, at 200 samples a second."""

import contextlib
import http.client
import json
import statistics
import time
from collections.abc import Callable, Iterator

from benchmarks.harness import live_model, running_service, seconds
from benchmarks.results import Result
from benchmarks.workloads import categories, scaled
from tests.support import Service, wait_until

RATE = 200
SAMPLES = 800
POLL_SECONDS = 0.0001


def paced_median_ms(step: Callable[[int], object], count: int) -> float:
    began, times = time.perf_counter(), []
    for number in range(count):
        time.sleep(max(0, began + number / RATE - time.perf_counter()))
        times.append(seconds(lambda: step(number)))  # noqa: B023
    return 1000 * statistics.median(times)


def measure(service: Service, features: int, count: int) -> tuple[float, float]:
    """The median delay, and the median round trip of the same XADD to a stream that nobody reads."""
    data = categories(features)
    names = data.features["id"].sample(count, replace=True, random_state=0).tolist()
    entries = [{"json": json.dumps({"features": {"id": name}, "label": 1})} for name in names]
    connection = http.client.HTTPConnection("127.0.0.1", service.port, timeout=30)
    with live_model(service) as model, contextlib.closing(connection):

        def served_version() -> int:
            path, body = f"/v1/models/{model.name}/predict", b'{"features": {"id": "c0000001"}}'
            connection.request("POST", path, body, {"Content-Type": "application/json"})
            return json.load(connection.getresponse())["version"]

        def add_and_see(number: int) -> None:
            model.redis.xadd(model.stream, entries[number])
            wait_until(lambda: served_version() > features + number, interval=POLL_SECONDS)

        model.learn(data)
        model.require_learned(features)
        round_trip = paced_median_ms(lambda number: model.redis.xadd("unread", entries[number]), count // 2)
        delay = paced_median_ms(add_and_see, count)
        model.require_learned(features + count)
    return delay, round_trip


def run(scale: float) -> Iterator[Result]:
    many, count = scaled(1_000_000, scale), scaled(SAMPLES, scale)
    with running_service() as service:
        small, round_trip = measure(service, 100, count)
        large, _ = measure(service, many, count)
    case = "XADD to fresh prediction, median"
    yield Result(f"{case}, 100 features", small, round_trip, "ms", "a durable XADD", at_most=10)
    yield Result(f"{case}, {many:,} features", large, small, "ms", "100 features", at_most=2)
