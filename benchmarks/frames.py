"""From the first `send_many` to the last sample learned and checkpointed, with the default learner."""

from collections.abc import Iterable, Iterator

from benchmarks import peers
from benchmarks.harness import learning_rate, running_service, seconds
from benchmarks.results import Result
from benchmarks.workloads import SHAPES, Workload, workload
from tests.support import Service


def end_to_end_rate(service: Service, data: Workload) -> float:
    return learning_rate(service, data, lambda model: seconds(lambda: model.learn(data)))


def run(scale: float, shapes: Iterable[str] = SHAPES) -> Iterator[Result]:
    with running_service() as service:
        for shape in shapes:
            peer = peers.vw_text_rate(shape, scale)
            ours = end_to_end_rate(service, workload(shape, scale))
            yield Result(
                f"send_many until checkpointed, {shape}", ours, peer, against=peers.VW_TEXT, at_least=2
            )
