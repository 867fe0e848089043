"""Many rows, in whatever form the caller has them, to the payloads of entries or requests."""

import itertools
from collections.abc import Generator, Iterable, Iterator, Mapping, Sized
from typing import Any, Literal, NamedTuple

from streamfit_client.errors import InvalidSampleError
from streamfit_client.limits import MAX_ENTRY_BYTES
from streamfit_client.samples import ENCODING_ERRORS, SAMPLE_KEYS, join, pack, unencodable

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
    named = {"label": "label", **named} if own_label else named
    samples = (_sample(row, named) for row in rows)
    for key in [key for key in extras if key not in named]:
        values = _values(extras[key])
        if isinstance(rows, Sized) and isinstance(values, Sized) and len(rows) != len(values):
            raise InvalidSampleError(f"{len(rows)} rows need as many of {key}, not {len(values)}")
        samples = _with(samples, key, values)
    return samples


def _with(samples: Iterator[Any], key: str, values: Any) -> Generator[dict[str, Any], None, None]:
    sample: Any
    for sample, value in itertools.zip_longest(samples, values, fillvalue=_END):
        if sample is _END or value is _END:
            raise InvalidSampleError(f"the rows and their {key}s differ in number")
        sample[key] = value
        yield sample


def _values(values: Any) -> Any:
    if getattr(values, "shape", ())[1:] == (1,):
        values = values.__array__().reshape(-1)
    convert = next((name for name in ("to_pylist", "tolist", "to_list") if hasattr(values, name)), None)
    return getattr(values, convert)() if convert else values


def _sample(row: Any, named: dict[str, str]) -> dict[str, Any]:
    """`row` is a whole sample, or features among which are the `named` keys of a sample."""
    if type(row) is not dict and not isinstance(row, Mapping):
        return {"features": row}
    if "features" in row and row.keys() <= SAMPLE_KEYS and not isinstance(row["features"], str | int | float):
        return dict(row)
    if not named:
        return {"features": row}
    features = dict(row)
    return {"features": features, **{key: features.pop(name, None) for key, name in named.items()}}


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


def _msgpack_payloads(samples: Iterator[Any]) -> Iterator[Payload]:
    """An iterator may hand out one dict again and again, so each sample is encoded as it comes."""
    encoded: list[bytes] = []
    size = 0
    for index, sample in enumerate(samples):
        try:
            item = pack(sample)
        except ENCODING_ERRORS as error:
            raise InvalidSampleError(f"row {index}: {unencodable(sample, error)}") from None
        size += len(item)
        if size > MSGPACK_ENTRY_BYTES:
            check_size(item)
            if encoded:
                yield Payload("msgpack", join(encoded), len(encoded))
            encoded, size = [], len(item)
        encoded.append(item)
    if encoded:
        yield Payload("msgpack", join(encoded), len(encoded))


def check_size(sample: bytes) -> bytes:
    if len(sample) > MAX_ENTRY_BYTES - 5:  # A list's header takes five bytes.
        raise InvalidSampleError(f"the sample is larger than {MAX_ENTRY_BYTES >> 20} MiB")
    return sample
