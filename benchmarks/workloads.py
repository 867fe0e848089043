"""Seeded data sets of every shape, in the form that each contestant takes.

Numbers have at most four decimals, which keeps text files short and lets streamfit send narrow types.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import scipy.sparse


@dataclass
class Workload:
    features: Any  # what a user passes to send_many: a matrix, a sparse matrix, a frame or dicts
    labels: np.ndarray
    spec: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.labels)

    def head(self, rows: int) -> "Workload":
        return Workload(self.features[:rows], self.labels[:rows], self.spec)

    def frame(self) -> pl.DataFrame:
        if isinstance(self.features, np.ndarray):
            return pl.from_numpy(self.features, [str(i) for i in range(self.features.shape[1])], orient="row")
        if isinstance(self.features, list):
            return pl.from_dicts(self.features, infer_schema_length=None)
        return pl.from_pandas(self.features)

    def dicts(self) -> list[dict[str, Any]]:
        return self.features if isinstance(self.features, list) else self.frame().to_dicts()

    def vw_lines(self, labelled: bool = True) -> pl.Series:
        shifted = {"binary": 2 * self.labels - 1, "multiclass": self.labels + 1, "regression": self.labels}
        labels = pl.Series(shifted[self.spec.get("task", "binary")]).cast(pl.String)
        features = "| " + self._vw_features()
        return labels + " " + features if labelled else features

    def write_vw(self, path: Path) -> Path:
        self.vw_lines().to_frame().write_csv(path, include_header=False, quote_style="never")
        return path

    def _vw_features(self) -> pl.Series:
        if scipy.sparse.issparse(self.features):
            cells = self.features.tocoo()
            pairs = pl.DataFrame({"row": cells.row, "index": cells.col, "value": cells.data})
            pair = pl.format("{}:{}", "index", "value").str.join(" ")
            return pairs.group_by("row", maintain_order=True).agg(pair).to_series(1)
        frame = self.frame()
        cells = [self._vw_cell(name, kind) for name, kind in frame.schema.items()]
        return frame.select(pl.concat_str(cells, separator=" ", ignore_nulls=True)).to_series()

    def _vw_cell(self, name: str, kind: pl.DataType) -> pl.Expr:
        if name in self.spec.get("text", []):
            return pl.col(name)
        return pl.lit(name + (":" if kind.is_numeric() else "=")) + pl.col(name).cast(pl.String)


def _coin(random: np.random.Generator, scores: np.ndarray) -> np.ndarray:
    return (2 * (scores - scores.mean()) / scores.std() > random.logistic(size=len(scores))).astype(np.int64)


def _normal(random: np.random.Generator, *shape: int) -> np.ndarray:
    return random.standard_normal(shape).round(4)


def _zipf(random: np.random.Generator, values: int, size: Any) -> np.ndarray:
    """Ranks from 0, each about as likely as 1 / (rank + 1)."""
    return ((values + 1) ** random.random(size)).astype(np.int64) - 1


def dense(rows: int, columns: int = 32) -> Workload:
    random = np.random.default_rng(1)
    matrix = _normal(random, rows, columns)
    return Workload(matrix, _coin(random, matrix @ _normal(random, columns)))


def click(rows: int, values: int = 25_150) -> Workload:
    """13 skewed counts and 26 categories of 8 characters: 650,000 distinct ones in a million rows."""
    random = np.random.default_rng(2)
    columns, scores = {}, np.zeros(rows)
    for number in range(13):
        columns[f"i{number}"] = counts = random.lognormal(1 + number / 4, 1.5, rows).astype(np.int64)
        scores += np.log1p(counts) * random.normal(0, 0.5)
    for number in range(26):
        names = pa.array([f"{name:08x}" for name in random.integers(1 << 32, size=values)])
        ranks = _zipf(random, values, rows)
        columns[f"c{number}"] = names.take(ranks)
        scores += _normal(random, values)[ranks] / (1 + number / 4)
    return Workload(pa.table(columns).to_pandas(), _coin(random, scores))


def sparse(rows: int, columns: int = 1_000_000, filled: int = 40) -> Workload:
    random = np.random.default_rng(3)
    # One cell in each band of columns, so that a row's indices are sorted and distinct.
    band = columns // filled
    indices = (random.integers(band, size=(rows, filled)) + band * np.arange(filled)).astype(np.int32)
    values = random.uniform(0.01, 1, rows * filled).round(4)
    starts = np.arange(rows + 1, dtype=np.int32) * filled
    matrix = scipy.sparse.csr_matrix((values, indices.ravel(), starts), (rows, columns))
    return Workload(matrix, _coin(random, matrix @ _normal(random, columns)))


def text(rows: int, vocabulary: int = 30_000) -> Workload:
    """Messages of 5 to 35 words."""
    random = np.random.default_rng(4)
    letters = np.array(list("eeeeetttaaaooiinnsshrrdlcumwfgypbvk"))
    lengths = random.integers(2, 5 + np.log1p(np.arange(vocabulary)) * 0.7)  # common words are short
    words = pl.Series(["".join(random.choice(letters, length)) for length in lengths])
    row = np.repeat(np.arange(rows), random.integers(5, 36, rows))
    ranks = _zipf(random, vocabulary, len(row))
    cells = pl.DataFrame({"row": row, "message": words.gather(ranks)})
    messages = cells.group_by("row", maintain_order=True).agg(pl.col("message").str.join(" ")).drop("row")
    scores = np.bincount(row, _normal(random, vocabulary)[ranks])
    return Workload(messages.to_pandas(), _coin(random, scores), {"text": ["message"]})


def classes(rows: int, count: int = 20) -> Workload:
    random = np.random.default_rng(5)
    matrix = _normal(random, rows, 32)
    labels = (matrix @ _normal(random, 32, count) + random.gumbel(size=(rows, count))).argmax(axis=1)
    return Workload(matrix, labels, {"task": "multiclass", "classes": list(range(count))})


def regression(rows: int) -> Workload:
    random = np.random.default_rng(6)
    matrix = _normal(random, rows, 32)
    return Workload(
        matrix, (matrix @ _normal(random, 32) + _normal(random, rows)).round(4), {"task": "regression"}
    )


def varying(rows: int, keys: int = 200, filled: int = 20) -> Workload:
    """Dicts that each hold 20 of 200 keys, half of them numbers and half categories."""
    random = np.random.default_rng(7)
    band = keys // filled
    chosen = random.integers(band, size=(rows, filled)) + band * np.arange(filled)
    values = _normal(random, rows, filled)
    names = [f"k{key}" for key in range(keys)]
    dicts = [
        {names[key]: value if key % 2 else f"v{value * 8:.0f}" for key, value in zip(*row, strict=True)}
        for row in zip(chosen.tolist(), values.tolist(), strict=True)
    ]
    return Workload(dicts, _coin(random, (values * _normal(random, keys)[chosen]).sum(axis=1)))


def gaps(rows: int) -> Workload:
    """The rows of `varying` as one frame, in which nine cells of ten are empty."""
    source = varying(rows)
    frame: pd.DataFrame = source.frame().to_pandas()
    return Workload(frame, source.labels)


def categories(rows: int) -> Workload:
    """Each row brings one new category of 8 characters."""
    return Workload(pd.DataFrame({"id": [f"c{row:07x}" for row in range(rows)]}), np.arange(rows) % 2)


# name: (maker, rows at full size)
SHAPES: dict[str, tuple[Callable[[int], Workload], int]] = {
    "dense": (dense, 1_000_000),
    "click": (click, 1_000_000),
    "narrow": (functools.partial(dense, columns=3), 1_000_000),
    "wide": (functools.partial(dense, columns=2_000), 10_000),
    "sparse": (sparse, 400_000),
    "text": (text, 300_000),
    "classes": (classes, 300_000),
    "regression": (regression, 500_000),
    "varying": (varying, 200_000),
    "gaps": (gaps, 200_000),
}


def scaled(rows: int, scale: float) -> int:
    return max(100, round(rows * scale))


@functools.cache
def workload(name: str, scale: float = 1.0) -> Workload:
    make, rows = SHAPES[name]
    return make(scaled(rows, scale))
