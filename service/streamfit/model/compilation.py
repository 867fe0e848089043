"""Compile or load every kernel ahead of the first sample."""

import pyarrow as pa

from streamfit.features.samples import to_rows
from streamfit.jit.compiler import cache_folder
from streamfit.model.model import Model
from streamfit_client.spec import ModelSpec


def is_compiled() -> bool:
    """Whether `warm_up` will only have to load machine code."""
    return all(any(cache_folder(package).rglob("*.nbc")) for package in ("features", "learning", "metrics"))


def warm_up() -> None:
    rows = to_rows(
        {"features": {"a": str(-index), "b": f"b{index}"}, "label": index % 2} for index in range(20)
    )
    for task in ("binary", "regression"):
        model = Model(ModelSpec(task=task, max_features=16))
        model.learn(rows)
        model.learn(pa.table({"a": [1.0], "label": [1]}))
        model.predict(rows)
        model.predict_one({"a": 1})
        model.weights()
