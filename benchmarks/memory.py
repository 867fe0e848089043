"""The resident memory of a newly started worker."""

import time
from collections.abc import Iterator

from benchmarks.harness import LiveModel, live_model, running_service
from benchmarks.results import Result
from benchmarks.workloads import categories, scaled, workload

ROWS = 400_000
CATEGORIES = 2_000_000
SETTLE_SECONDS = 1


def resident_bytes(model: LiveModel, learned: int) -> int:
    model.require_learned(learned)
    time.sleep(SETTLE_SECONDS)
    return model.service.child("worker").memory_info().rss


def over_a_longer_stream(shape: str, scale: float) -> Result:
    data = workload(shape, scale).head(scaled(ROWS, scale))
    with running_service() as service, live_model(service) as model:
        model.learn(data)
        short = resident_bytes(model, len(data))
        for _ in range(9):
            model.learn(data)
        long = resident_bytes(model, 10 * len(data))
    case = f"worker memory after ten times the stream, {shape}"
    return Result(case, long / 1e6, short / 1e6, "MB", "after one", at_most=1.1)


def per_category(scale: float) -> Result:
    data = categories(scaled(CATEGORIES, scale))
    with running_service() as service, live_model(service, max_features=2 * len(data)) as model:
        model.learn(data.head(100))
        before = resident_bytes(model, 100)
        model.learn(data)
        after = resident_bytes(model, 100 + len(data))
    return Result("worker memory per category", (after - before) / len(data), unit="bytes", at_most=150)


def run(scale: float) -> Iterator[Result]:
    yield over_a_longer_stream("dense", scale)
    yield over_a_longer_stream("click", scale)
    yield per_category(scale)
