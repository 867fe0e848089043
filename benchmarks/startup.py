"""A warm `streamfit up`, from its launch to its ready line, beside a process that only imports numba."""

import statistics
import subprocess
import sys
from collections.abc import Iterator

from benchmarks.harness import running_service, seconds
from benchmarks.results import Result

STARTS = 5


def import_numba() -> None:
    subprocess.run([sys.executable, "-c", "import numba"], check=True)


def run(scale: float) -> Iterator[Result]:
    imports, starts = [], []
    with running_service() as service:
        for _ in range(max(1, round(STARTS * min(scale, 1)))):
            service.stop()
            imports.append(seconds(import_numba))
            starts.append(seconds(service.start))
    ours, reference = statistics.median(starts), statistics.median(imports)
    yield Result("a warm streamfit up, until ready", ours, reference, "s", "importing numba", at_most=3)
