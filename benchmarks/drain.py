"""A worker learning a backlog that is already in Redis."""

import functools
from collections.abc import Iterable, Iterator

from benchmarks import peers
from benchmarks.harness import LiveModel, learning_rate, running_service
from benchmarks.results import Result
from benchmarks.workloads import Workload, workload

TARGETS = {"adagrad": 2, "auto": 1}


def drain(data: Workload, model: LiveModel) -> float:
    def fill() -> None:
        with model.producer(max_backlog_bytes=1 << 40) as producer:
            producer.send_many(data.features, data.labels)

    return model.drain_seconds(fill)


def run(scale: float, shapes: Iterable[str] = ("dense", "click")) -> Iterator[Result]:
    with running_service() as service:
        for shape in shapes:
            data, peer = workload(shape, scale), peers.vw_cache_rate(shape, scale)
            for optimizer, target in TARGETS.items():
                ours = learning_rate(service, data, functools.partial(drain, data), optimizer=optimizer)
                case = f"draining a backlog, {optimizer}, {shape}"
                yield Result(case, ours, peer, against=peers.VW_CACHE, at_least=target)
