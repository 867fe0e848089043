"""Read a text as the commands do, into plain Python values."""

from typing import NamedTuple

import msgspec

from streamfit.files.chunks import bad_rows, good_rows, samples_of
from streamfit.files.dataset import Dataset
from streamfit.files.options import ReadOptions


class Read(NamedTuple):
    samples: list
    lines: list
    bad: list
    dataset: Dataset

    def column(self, name):
        return [sample["features"].get(name) for sample in self.samples]

    @property
    def labels(self):
        return [sample["label"] for sample in self.samples]


def read_path(path, spec=None, positive=None, **options):
    dataset = Dataset(path, ReadOptions(**options), spec, positive=positive)
    samples, lines, bad = [], [], []
    for chunk in dataset:
        rows = good_rows(chunk)
        part = samples_of(rows)
        is_list = isinstance(part, list)
        samples += (
            msgspec.msgpack.decode(msgspec.msgpack.encode(part))
            if is_list
            else part.to_pylist(maps_as_pydicts="strict")
        )
        lines += rows["line"].to_pylist()
        bad += bad_rows(chunk)
    return Read(samples, lines, bad, dataset)
