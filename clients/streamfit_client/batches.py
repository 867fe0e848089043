"""Many rows, in whatever form the caller has them, to the payloads of entries or requests."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from streamfit_client.errors import InvalidSampleError
from streamfit_client.limits import MAX_ENTRY_BYTES
from streamfit_client.samples import SAMPLE_KEYS, encode, join

MSGPACK_ENTRY_BYTES = 1 << 20

_FRAME_MARKS = ("__arrow_c_stream__", "__array_interface__", "tocsr", "iloc")
_END = object()


class Payload(NamedTuple):
    form: Literal["msgpack", "arrow"]
    data: bytes | memoryview
    rows: int


def to_samples(
    data: Any, labels: Any = None, *, weights: Any = None, ids: Any = None, labelled: bool = False
) -> Any:
    """An Arrow table in the nested layout, or an iterator of sample dicts.

    `labels`, `weights` and `ids` are values, one per row, or the name of the column that holds them.
    If the rows are `labelled` and no `labels` are given, each row carries its own `label`.
    """
    given = {"label": labels, "weight": weights, "id": ids}
    extras = {key: values for key, values in given.items() if values is not None}
    for key, values in extras.items():
        if not hasattr(values, "__iter__"):
            raise InvalidSampleError(f"give one {key} for each row, not the single value {values!r}")
    if is_frame(data):
        try:
            from streamfit_client import frames
        except ModuleNotFoundError as error:
            raise ImportError(
                f"arrays and frames need {error.name}: install streamfit-client[frames]"
            ) from None

        return frames.to_samples(data, extras, "label" if labelled else None)
    if isinstance(data, Mapping | str | bytes) or not isinstance(data, Iterable):
        raise InvalidSampleError(f"expected a list of rows, an array or a frame, not a {type(data).__name__}")
    return _from_rows(data, extras, labelled and labels is None)


def _from_rows(rows: Iterable[Any], extras: dict[str, Any], own_label: bool) -> Iterator[dict[str, Any]]:
    named = {key: name for key, name in extras.items() if isinstance(name, str)}
    listed = {key: _values(values) for key, values in extras.items() if key not in named}
    for key, values in listed.items():
        if hasattr(rows, "__len__") and hasattr(values, "__len__") and len(rows) != len(values):  # type: ignore[arg-type]
            raise InvalidSampleError(f"{len(rows)} rows need as many of {key}, not {len(values)}")  # type: ignore[arg-type]
    for index, (row, *rest) in enumerate(itertools.zip_longest(rows, *listed.values(), fillvalue=_END)):
        if row is _END or any(value is _END for value in rest):
            raise InvalidSampleError(f"row {index}: the rows and their {', '.join(listed)} differ in number")
        sample = _sample(row, named, own_label) if named or own_label else {"features": row}
        sample.update(zip(listed, rest, strict=True))
        yield sample


def _values(values: Any) -> Any:
    if getattr(values, "shape", ())[1:] == (1,):
        values = values.__array__().reshape(-1)
    convert = next((name for name in ("to_pylist", "tolist", "to_list") if hasattr(values, name)), None)
    return getattr(values, convert)() if convert else values


def _sample(row: Any, named: dict[str, str], own_label: bool) -> dict[str, Any]:
    """A row that carries its label: a whole sample, or features with the label among them."""
    if not isinstance(row, Mapping):
        return {"features": row}
    if own_label and "features" in row and row.keys() <= SAMPLE_KEYS:
        return dict(row)
    features = dict(row)
    names = {"label": "label", **named} if own_label else named
    return {"features": features, **{key: features.pop(name, None) for key, name in names.items()}}


def is_frame(data: Any) -> bool:
    return any(hasattr(data, mark) for mark in _FRAME_MARKS)


def is_table(samples: Any) -> bool:
    return hasattr(samples, "schema")


def payloads(samples: Any) -> Iterator[Payload]:
    """Cut what `to_samples` returned into entries. Each is a copy, made only when it is asked for."""
    if is_table(samples):
        from streamfit_client.tables import split

        return (Payload("arrow", stream, rows) for stream, rows in split(samples))
    return _msgpack_payloads(samples)


def _msgpack_payloads(samples: Iterable[Any]) -> Iterator[Payload]:
    encoded: list[bytes] = []
    size = 0
    for index, sample in enumerate(samples):
        try:
            item = check_size(encode(sample))
        except InvalidSampleError as error:
            raise InvalidSampleError(f"row {index}: {error}") from None
        if encoded and size + len(item) > MSGPACK_ENTRY_BYTES:
            yield Payload("msgpack", join(encoded), len(encoded))
            encoded, size = [], 0
        encoded.append(item)
        size += len(item)
    if encoded:
        yield Payload("msgpack", join(encoded), len(encoded))


def check_size(sample: bytes) -> bytes:
    if len(sample) > MAX_ENTRY_BYTES - 5:  # A list's header takes five bytes.
        raise InvalidSampleError(f"the sample is larger than {MAX_ENTRY_BYTES >> 20} MiB")
    return sample
