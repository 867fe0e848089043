"""`streamfit push` as a whole process, until its rows are learned and checkpointed."""

import functools
from collections.abc import Iterable, Iterator
from pathlib import Path

from benchmarks import peers
from benchmarks.harness import PATIENCE_SECONDS, LiveModel, learning_rate, running_service, scratch, seconds
from benchmarks.results import Result
from benchmarks.workloads import workload


def push(path: Path, model: LiveModel) -> float:
    def work() -> None:
        done = model.service.cli("push", model.name, path, timeout=PATIENCE_SECONDS)
        if done.returncode:
            raise AssertionError(done.stderr)
        model.wait_for_checkpoint()

    return seconds(work)


def run(scale: float, shapes: Iterable[str] = ("dense", "click")) -> Iterator[Result]:
    with running_service() as service:
        for shape in shapes:
            data, peer = workload(shape, scale), peers.vw_text_rate(shape, scale)
            frame = data.frame().rename(lambda name: f"x{name}").with_columns(label=data.labels)
            for kind, write, target in [("CSV", frame.write_csv, 1), ("Parquet", frame.write_parquet, 2)]:
                write(path := scratch() / f"{shape}.{kind.lower()}")
                ours = learning_rate(service, data, functools.partial(push, path))
                path.unlink()
                yield Result(
                    f"push of a {kind} file, {shape}", ours, peer, against=peers.VW_TEXT, at_least=target
                )
