"""Samples that come one at a time: through `Producer.send`, and as one raw stream entry each."""

import functools
import json
from collections.abc import Iterable, Iterator
from typing import Any

from benchmarks import peers
from benchmarks.harness import LiveModel, learning_rate, running_service, seconds
from benchmarks.results import Result
from benchmarks.workloads import scaled, workload

ROWS = 50_000
Samples = list[tuple[dict[str, Any], int]]


def send_each(samples: Samples, model: LiveModel) -> float:
    def work() -> None:
        with model.producer() as producer:
            for features, label in samples:
                producer.send(features, label=label)
        model.wait_for_checkpoint()

    return seconds(work)


def drain_raw_entries(samples: Samples, model: LiveModel) -> float:
    pipeline = model.redis.pipeline(transaction=False)
    for features, label in samples:
        pipeline.xadd(model.stream, {"json": json.dumps({"features": features, "label": label})})
    return model.drain_seconds(pipeline.execute)


def run(scale: float, shapes: Iterable[str] = ("dense", "click")) -> Iterator[Result]:
    with running_service() as service:
        for shape in shapes:
            data = workload(shape, scale).head(scaled(ROWS, scale))
            samples = list(zip(data.dicts(), data.labels.tolist(), strict=True))
            vw, river = peers.vw_python_rates(data)[0], peers.river_rates(data)[0]
            ours = learning_rate(service, data, functools.partial(send_each, samples))
            case = f"Producer.send until checkpointed, {shape}"
            yield Result(case, ours, vw, against="VW, learn from Python", at_least=2)
            yield Result(case, ours, river, against=peers.RIVER, at_least=5)
            ours = learning_rate(service, data, functools.partial(drain_raw_entries, samples))
            yield Result(
                f"draining one-sample entries, {shape}", ours, river, against=peers.RIVER, at_least=3
            )
