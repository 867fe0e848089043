"""Refusing what a producer can see is malformed, at almost no cost for what is not."""

import reprlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from streamfit_client.batches import check_size
from streamfit_client.errors import InvalidSampleError
from streamfit_client.labels import sample_weight
from streamfit_client.limits import (
    MAX_ID_CHARACTERS,
    MAX_LABEL_MAGNITUDE,
    MAX_SAMPLE_VALUES,
    MAX_STRING_BYTES,
)
from streamfit_client.samples import (
    ENCODING_ERRORS,
    decoded,
    encode_json,
    pack,
    require_features,
    unencodable,
)
from streamfit_client.spec import ModelSpec

_REMEMBERED_LABELS = 10_000


class Checker:
    """Checks a sample's shape, label and weight. The values of its features are the worker's to judge."""

    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec
        self._is_regression = spec.task == "regression"
        self._good_labels: set[Any] = set()

    def encode_sample(self, features: Any, label: Any, weight: Any) -> bytes:
        if type(features) is not dict:
            _check_features(features)
        self._check_label(label)
        sample = {"features": require_features(features), "label": label}
        if weight is not None:
            sample["weight"] = sample_weight(decoded(weight))
        try:
            item = pack(sample)
        except ENCODING_ERRORS as error:
            raise unencodable(sample, error) from None
        return item if len(item) < MAX_SAMPLE_VALUES else _check_large(features, item)

    def encode_label(self, id: Any, label: Any, weight: Any) -> bytes:
        id = decoded(id)
        if type(id) not in (str, int) or not 0 < len(str(id)) <= MAX_ID_CHARACTERS:
            raise InvalidSampleError(
                f"id {reprlib.repr(id)} must be a whole number or 1 to {MAX_ID_CHARACTERS} characters"
            )
        self._check_label(label)
        extra = {} if weight is None else {"weight": sample_weight(decoded(weight))}
        return encode_json({"id": id, "label": label, **extra})

    def check_rows(self, samples: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        for row, sample in enumerate(samples):
            try:
                if type(sample["features"]) is not dict:
                    _check_features(sample["features"])
                self._check_label(sample.get("label"))
                if "weight" in sample:
                    sample_weight(decoded(sample["weight"]))
            except InvalidSampleError as error:
                raise InvalidSampleError(f"row {row}: {error}") from None
            yield sample

    def check_table(self, table: Any) -> None:
        from streamfit_client.tables import check_column

        check_column(table["label"], self._check_label, is_range=self._is_regression)
        if "weight" in table.column_names:
            check_column(table["weight"], sample_weight, is_range=True)

    def _check_label(self, label: Any) -> None:
        try:
            if label in self._good_labels:
                return
        except TypeError:
            pass
        if self._is_regression and isinstance(label, float) and abs(label) <= MAX_LABEL_MAGNITUDE:
            return
        self.spec.read_label(plain_label := decoded(label))
        if len(self._good_labels) < _REMEMBERED_LABELS:
            self._good_labels.add(plain_label)


def _check_features(features: Any) -> None:
    if not isinstance(features, Mapping | list | tuple) and getattr(features, "ndim", None) != 1:
        raise InvalidSampleError(
            f"features must be a dict or a flat array of numbers, not {reprlib.repr(features)}"
        )


def _check_large(features: Any, item: bytes) -> bytes:
    if len(features) > MAX_SAMPLE_VALUES:
        raise InvalidSampleError(f"the sample has more than {MAX_SAMPLE_VALUES:,} values")
    for name, value in features.items() if isinstance(features, Mapping) else ():
        if isinstance(value, str) and len(value.encode()) > MAX_STRING_BYTES:
            raise InvalidSampleError(f"feature {name!r} is longer than {MAX_STRING_BYTES >> 10} KiB")
    return check_size(item)
