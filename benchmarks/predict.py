"""Predictions in the caller's process, by a model that has learned the same rows as the peers'."""

from collections.abc import Iterable, Iterator

from benchmarks import peers
from benchmarks.harness import call_rate, live_model, running_service
from benchmarks.results import Result
from benchmarks.workloads import scaled, workload
from streamfit import Replica

ROWS = 30_000
UNIT = "predictions/s"
VW = "VW, predict from Python"


def run(scale: float, shapes: Iterable[str] = ("dense", "click")) -> Iterator[Result]:
    with running_service() as service:
        for shape in shapes:
            data = workload(shape, scale).head(scaled(ROWS, scale))
            vw, river = peers.vw_python_rates(data)[1], peers.river_rates(data)[1]
            with live_model(service, **data.spec) as model:
                model.learn(data)
                with Replica(service.redis_url, model.name) as replica:
                    answers = replica.predict_many(data.features)
                    if answers.errors or answers.version != len(data):
                        raise AssertionError("the replica did not predict every row from the learned model")
                    single = call_rate(replica.predict, data.dicts())
                    batch = call_rate(replica.predict_many, [data.features]) * len(data)
            yield Result(f"Replica.predict, {shape}", single, river, UNIT, peers.RIVER, at_least=3)
            yield Result(f"Replica.predict, {shape}", single, vw, UNIT, VW, at_least=1)
            yield Result(f"Replica.predict_many on a frame, {shape}", batch, vw, UNIT, VW, at_least=10)
